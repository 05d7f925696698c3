"""From the user's logs and options to subsystems and recordings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.pipeline.models import Model, signals_of
from hybrid_model_learning.pipeline.workers import StopsTheRun, Workers
from hybrid_model_learning.queries.answers import Answer
from hybrid_model_learning.settings.analysis import LearnSettings, LogSettings
from hybrid_model_learning.settings.base import checked
from hybrid_model_learning.settings.logs import RoverConfig, SubsystemSignals
from hybrid_model_learning.telemetry.logs import Log, expand_logs, log_names, open_log
from hybrid_model_learning.telemetry.presets import load_config, load_preset
from hybrid_model_learning.telemetry.recording import Recording
from hybrid_model_learning.telemetry.wheel_search import find_wheels, fit_config

Result = TypeVar("Result")
Subsystems = Mapping[str, SubsystemSignals]

_OTHER_RATE = 1.5  # logs whose rates differ by this factor are taken for different rovers
_SPARSE = 0.7  # an input that is logged for less of the samples keeps its last value


class Source(NamedTuple):
    name: str
    path: Path
    recording: Recording
    dead: dict[str, str]  # why a subsystem cannot be judged in this log
    answers: tuple[Answer, ...] = ()  # on its own rows

    @property
    def warnings(self) -> list[str]:
        dead = [f"{why}, so {name} is left out" for name, why in self.dead.items()]
        return [f"{self.name}: {line}" for line in (*self.recording.warnings, *dead)]


class Sources(NamedTuple):
    logs: list[Source]
    subsystems: Subsystems
    held: tuple[str, ...]
    warnings: list[str]


def named_config(settings: LearnSettings) -> RoverConfig | None:
    """The subsystems that the options name. None leaves them to the logs."""
    if settings.config or settings.rover:
        return load_config(settings.config) if settings.config else load_preset(str(settings.rover))
    given = settings.model_dump(include={"current", "velocity", "command", "outputs", "inputs"})
    if not any(given.values()):
        return None
    named = {"system" if settings.outputs else "wheel": checked(SubsystemSignals, given)}
    return RoverConfig.model_validate({"subsystems": named})


class LogFile(NamedTuple):
    name: str
    path: Path
    answers: tuple[Answer, ...] = ()  # on the rows that it will have

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Reader:
    """How every log of a run is read. It can be pickled, for a worker."""

    settings: LogSettings
    subsystems: Subsystems
    held: tuple[str, ...]
    period: float
    pattern: Path | None  # the log whose wheels were taken, if no option named them
    # So that a run's passes over a single log read it once.
    _latest: dict[Path, Recording] = field(default_factory=dict, repr=False, compare=False)

    @property
    def signals(self) -> tuple[str, ...]:
        return signals_of(self.subsystems.values())

    def read(self, file: LogFile) -> Source:
        if (recording := self._latest.get(file.path)) is None:
            self._latest.clear()
            recording = self._latest[file.path] = self._recording(file.path)
        dead = dead_subsystems(recording, self.subsystems)
        return Source(file.name, file.path, recording, dead, file.answers)

    def trusting(self) -> "Reader":
        """For the passes after one that has seen every log to be of the same rover."""
        return replace(self, pattern=None)

    def sources(self, logs: list[Source], warnings: list[str]) -> Sources:
        lines = [*warnings, *(line for log in logs for line in log.warnings)]
        return Sources(logs, self.subsystems, self.held, lines)

    def _recording(self, path: Path) -> Recording:
        settings, check = self.settings, None
        with open_log(path, settings.msg_path) as log:
            if self.pattern and self.pattern != path:
                if others := _wheels(log).keys() ^ self.subsystems.keys():
                    raise self._other_rover(path, f"wheels ({', '.join(sorted(others))})")
                check = partial(self._check_period, path)
            recording = log.read(
                self.signals, self.held, self.period, settings.start, settings.end, check
            )
        if not recording.arrived.any():
            raise InputError(f"{path}: no samples")
        return recording

    def _check_period(self, path: Path, period: float) -> None:
        if max(period / self.period, self.period / period) > _OTHER_RATE:
            raise self._other_rover(path, f"rates ({1 / self.period:.3g} and {1 / period:.3g} Hz)")

    def _other_rover(self, path: Path, difference: str) -> StopsTheRun:
        return StopsTheRun(
            f"{self.pattern} and {path} have different {difference}, so they may be different"
            " rovers; learn them apart, or pool them by naming the signals with --config"
        )


def survey(
    settings: LogSettings, config: RoverConfig | None, model: Model | None
) -> tuple[Reader, list[LogFile]]:
    """What neither `config` nor `model` says is settled by the first log that can be read."""
    paths = expand_logs(settings.logs)
    files = [LogFile(*each) for each in zip(log_names(paths), paths, strict=True)]
    if model and not config:
        named = {name: each.signals for name, each in model.subsystems.items()}
        if model.period:
            return Reader(settings, named, model.held, model.period, None), files
        config = RoverConfig.model_validate({"subsystems": named})
    failures = []
    for path in paths:
        try:
            with open_log(path, settings.msg_path) as log:
                subsystems = fit_config(config, log).subsystems if config else _wheels(log)
                held = (*_held(log, subsystems), *(model.held if model else ()))
                period = (model and model.period) or log.period(
                    signals_of(subsystems.values()), held
                )
            return Reader(settings, subsystems, held, period, None if config else path), files
        except InputError as error:
            failures.append(error)
    raise failures[0]


def readable(found: Iterable[Result | InputError]) -> tuple[list[Result], list[str]]:
    """The results of the logs that could be read, and a warning for each of the others."""
    results, failures = [], []
    for each in found:
        if isinstance(each, InputError):
            failures.append(each)
        else:
            results.append(each)
    if not results:
        raise failures[0]
    return results, [f"left out: {error}" for error in failures]


def read_all(reader: Reader, files: Sequence[LogFile]) -> Sources:
    return reader.sources(*readable(Workers().map(reader.read, files)))


def read_to_estimate(settings: LogSettings, model: Model) -> Sources:
    return read_all(*survey(settings, None, model))


def read_to_learn(settings: LearnSettings, start: Model | None) -> Sources:
    return read_all(*survey(settings, named_config(settings), start))


def _wheels(log: Log) -> Subsystems:
    wheels = find_wheels(log)
    if not wheels:
        what = "topics" if log.is_bag else "columns"
        names = ", ".join(topic.name for topic in log.topics[:12]) or "none"
        raise InputError(
            f"{log.path}: no wheels found; name signals with --current and --velocity, or with"
            f" --output (see hml inspect); {what}: {names}"
        )
    return wheels


def _held(log: Log, subsystems: Subsystems) -> tuple[str, ...]:
    """Commands, and inputs that are logged more rarely than their system's outputs."""
    held = [each.command for each in subsystems.values() if each.command]
    for system in (each for each in subsystems.values() if each.inputs):
        counts = {
            signal: np.isfinite(column).sum()
            for source in log.samples(system.signals)
            for signal, column in zip(source.signals, source.values.T, strict=True)
        }
        most = max(counts[output] for output in system.outputs)
        held += [signal for signal in system.inputs if counts[signal] < _SPARSE * most]
    return tuple(held)


def answers_of(logs: Iterable[Source]) -> tuple[Answer, ...]:
    """On the rows of the logs end to end."""
    answers, start = [], 0
    for log in logs:
        answers += [each.shifted(start) for each in log.answers]
        start += len(log.recording.values)
    return tuple(answers)


def dead_subsystems(recording: Recording, subsystems: Subsystems) -> dict[str, str]:
    """Why each subsystem that has nothing to fit in this recording has not."""
    dead = {}
    for name, each in subsystems.items():
        needed = (each.current, each.velocity) if each.is_wheel else each.outputs
        causes = [cause for signal in needed if signal and (cause := recording.dead(signal))]
        if causes and (each.is_wheel or len(causes) == len(needed)):
            dead[name] = " and ".join(causes)
    return dead


def living(subsystems: Subsystems, dead: Sequence[Mapping[str, str]]) -> Subsystems:
    """Those that are alive in some log."""
    alive = {name: each for name, each in subsystems.items() if any(name not in d for d in dead)}
    if not alive:
        causes = list(dict.fromkeys(dead[0].values()))
        more = f"; and {len(causes) - 6} more" if len(causes) > 6 else ""
        raise InputError(f"no signal to work on: {'; '.join(causes[:6])}{more}")
    return alive


def without_dead(log: Source, subsystems: Subsystems) -> Recording:
    """The recording with NaN for the outputs of what is dead in it, so that none is fitted."""
    dead = [each for name, each in subsystems.items() if name in log.dead]
    signals = {signal for each in dead for signal in (each.current, *each.outputs) if signal}
    if not signals:
        return log.recording
    masked = [signal in signals for signal in log.recording.signals]
    return replace(log.recording, values=np.where(masked, np.nan, log.recording.values))
