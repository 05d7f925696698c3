"""Faults, and what they do to each wheel at each sample."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.simulation.physics import Conditions

# Each kind's usual strength.
FAULT_KINDS = {
    "sticking": 2.75,
    "dragging": 2.0,
    "soft_ground": 2.25,
    "slipping": 0.85,
    "stalled": 1.0,
    "dead_motor": 1.0,
}
_LOADS = ("sticking", "dragging", "soft_ground")


@dataclass(frozen=True)
class Fault:
    """Acts from `start` up to `end`, in seconds since the simulation began.

    `wheel` is an index, a joint's name, or None for every wheel. `strength` is the multiple of
    the rolling load for `sticking`, `dragging` and `soft_ground`, and the share of the ground's
    load that is lost for `slipping`. `stalled` and `dead_motor` have no degrees.
    """

    wheel: int | str | None
    kind: str
    start: float = 0.0
    end: float = math.inf
    strength: float | None = None

    def __post_init__(self) -> None:
        if self.kind not in FAULT_KINDS:
            raise not_found("kind of fault", self.kind, FAULT_KINDS)
        if not self.start <= self.end:
            raise InputError(f"a fault cannot run from {self.start} s to {self.end} s")
        if self.kind in _LOADS and not 1 < self.level < math.inf:
            raise InputError(f"the strength of {self.kind} must be above 1, not {self.level}")
        if self.kind == "slipping" and not 0 < self.level <= 1:
            raise InputError(f"the strength of slipping must be in (0, 1], not {self.level}")

    @property
    def level(self) -> float:
        return FAULT_KINDS[self.kind] if self.strength is None else self.strength


def conditions_at(times: Floats, names: Sequence[str], faults: Iterable[Fault]) -> Conditions:
    """Where faults of one kind overlap, the strongest holds."""
    shape = (len(times), len(names))
    binding, sinking, contact = np.zeros(shape), np.zeros(shape), np.ones(shape)
    locked, unpowered = np.zeros(shape, bool), np.zeros(shape, bool)
    for fault in faults:
        where = slice(*np.searchsorted(times, [fault.start, fault.end])), _columns(fault, names)
        if fault.kind in _LOADS:
            added = sinking if fault.kind == "soft_ground" else binding
            added[where] = np.maximum(added[where], fault.level - 1)
        elif fault.kind == "slipping":
            contact[where] = np.minimum(contact[where], 1 - fault.level)
        else:
            locked[where] = True  # A dead motor's gears cannot be driven backwards.
            unpowered[where] |= fault.kind == "dead_motor"
    return Conditions(binding, sinking, contact, locked, unpowered)


def _columns(fault: Fault, names: Sequence[str]) -> slice:
    if fault.wheel is None:
        return slice(None)
    index = names.index(fault.wheel) if fault.wheel in names else fault.wheel
    if isinstance(index, str) or not 0 <= index < len(names):
        raise not_found("wheel", str(fault.wheel), names)
    return slice(index, index + 1)
