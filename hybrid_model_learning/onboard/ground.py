"""Whether the load that all wheels share is clearly heavy. Gentle hills make it so for moments."""

_BEGINS, _ENDS = 2.0, 1.8  # × nominal
_LASTING = 2.0  # s of rolling


class HeavyGround:
    def __init__(self) -> None:
        self.found, self._load, self._lasted = False, 1.0, 0.0

    def follow(self, load: float, seconds: float) -> None:
        """`load` is a running mean, which stands still while the wheels show nothing of it."""
        if load != self._load:
            self._load, self._lasted = load, (self._lasted + seconds) * (load > _BEGINS)
            self.found = load > _ENDS if self.found else self._lasted >= _LASTING
