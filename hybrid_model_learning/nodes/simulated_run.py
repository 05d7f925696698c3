"""A simulated run in progress: its drive, its faults, and the record of its true modes."""

import math
from dataclasses import replace

from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.settings.nodes import ScheduledFault, SimulatorSettings
from hybrid_model_learning.simulation.faults import Fault
from hybrid_model_learning.simulation.rovers import rover_named
from hybrid_model_learning.simulation.scenarios import plan_scenario
from hybrid_model_learning.simulation.simulator import RoverRun, RoverSimulator

_USUAL_DURATION = 600.0  # s


class SimulatedRun:
    def __init__(self, settings: SimulatorSettings) -> None:
        rover = rover_named(settings.rover)
        self.rover = replace(rover, rate=settings.rate or rover.rate)
        self._seeded = settings.drive == "seeded"
        scenario = settings.scenario or ("mixed" if self._seeded else "healthy")
        duration = settings.duration or _USUAL_DURATION
        self._twists, faults = plan_scenario(scenario, self.rover, duration, settings.seed)
        self._faults = list(faults)
        self._simulator = RoverSimulator(self.rover, settings.seed)
        self.samples = 0
        self.length = len(self._twists) if self._seeded or settings.duration else math.inf
        for name, fault in settings.faults.items():
            try:
                self.add_fault(fault)
            except InputError as error:
                raise InputError(f"parameter: faults.{name}: {error}") from None

    @property
    def time(self) -> float:
        return self._simulator.time

    def advance(self, count: int, twist: tuple[float, float]) -> RoverRun:
        """The next samples. A seeded drive ignores `twist`."""
        first, self.samples = self.samples, self.samples + count
        twists = self._twists[first : self.samples] if self._seeded else [twist] * count
        now, until = self.time, self.samples * self.rover.period
        self._faults = [fault for fault in self._faults if fault.end > now]
        return self._simulator.advance(twists, [f for f in self._faults if f.start <= until])

    def add_fault(self, given: ScheduledFault) -> None:
        end = given.start + (given.duration or math.inf)
        fault = Fault(
            self._index(given.wheel), given.fault, given.start, end, given.strength or None
        )
        self._faults.append(fault)

    def end_faults(self, wheel: str) -> None:
        """Ends the present faults of one wheel, or of all. A fault of all goes on for the rest."""
        index = self._index(wheel)
        kept = []
        for fault in self._faults:
            if fault.start > self.time or (index is not None and fault.wheel not in (None, index)):
                kept.append(fault)
            elif index is not None and fault.wheel is None:
                kept += [replace(fault, wheel=i) for i in range(self.rover.wheels) if i != index]
        self._faults = kept

    def _index(self, wheel: str) -> int | None:
        if wheel and wheel not in self.rover.names:
            raise not_found("wheel", wheel, self.rover.names)
        return self.rover.names.index(wheel) if wheel else None
