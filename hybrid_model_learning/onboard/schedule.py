"""When to learn. All times are seconds of data, so a replay at any speed learns alike."""

import math
from collections.abc import Collection

from hybrid_model_learning.onboard.fitting import Cause
from hybrid_model_learning.settings.nodes import LearnerSettings

_FIRST_DRIVING = 6.0
_GROWTH = 1.4  # of the driving, from one provisional model to the next
_ONLINE_PERIOD = 60.0
_PATIENCE = (3.0, 100.0)  # between fits for one wheel's unknown behaviour, at first and at most
_CALM = 30.0  # without it, after which the patience starts again


class Schedule:
    def __init__(self, settings: LearnerSettings, driving: float) -> None:
        self._settings, self._now = settings, 0.0
        self._fitted_at = self._offered_at = driving
        self._novel: set[str] = set()
        self._seen_at: dict[str, float] = {}
        self._waits: dict[str, tuple[float, float]] = {}  # until when, and for how long

    def note(self, seconds: float, novel: Collection[str]) -> None:
        self._now += seconds
        for wheel in novel:
            if self._now - self._seen_at.get(wheel, -math.inf) > _CALM:
                self._waits[wheel] = 0.0, _PATIENCE[0] / 2
            self._seen_at[wheel] = self._now
        self._novel.update(novel)

    def due(self, driving: float, *, modelled: bool, provisional: bool) -> Cause | None:
        if not modelled:
            return "start" if driving >= max(_FIRST_DRIVING, _GROWTH * self._fitted_at) else None
        if any(self._now >= self._waits[wheel][0] for wheel in self._novel):
            return "novelty"
        if provisional:
            settled = max(self._settings.settling_time, self._fitted_at + _FIRST_DRIVING / 2)
            grown = max(_GROWTH * self._fitted_at, _FIRST_DRIVING)
            return "driving" if driving >= min(grown, settled) else None
        if driving >= self._fitted_at + (self._settings.learn_period or math.inf):
            return "routine"
        return "online" if driving >= self._offered_at + _ONLINE_PERIOD else None

    def started(self, cause: Cause, driving: float) -> None:
        if cause != "review":
            self._offered_at = driving
        if cause not in ("online", "review"):
            self._fitted_at = driving
            for wheel in self._novel:
                patience = min(2 * self._waits[wheel][1], _PATIENCE[1])
                self._waits[wheel] = self._now + patience, patience
            self._novel.clear()
