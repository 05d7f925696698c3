"""Messages in, aligned rows out. Without a model, the first messages show the wheels and rate."""

import struct
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.onboard.sources import (
    JOINT_STATES,
    Source,
    Subsystems,
    check_limits,
    subsystems_of,
)
from hybrid_model_learning.pipeline.models import Model, signals_of
from hybrid_model_learning.settings.logs import MOST_SUBSYSTEMS as MOST_JOINTS
from hybrid_model_learning.telemetry.alignment import Rows
from hybrid_model_learning.telemetry.base_log import Samples
from hybrid_model_learning.telemetry.definitions import MessageTypes
from hybrid_model_learning.telemetry.layouts import Slot, UndecodableError, layout_of
from hybrid_model_learning.telemetry.live import LiveSignals
from hybrid_model_learning.telemetry.paths import absolute, parse_path, pick_all, stamp_of
from hybrid_model_learning.telemetry.wheel_names import is_undriven, joint_signals, named_wheels

JOINT_STATE = "sensor_msgs/msg/JointState"  # Its messages may be given as CDR bytes.

_SURVEY_TIME, _SURVEY_MESSAGES = 1_500_000_000, (12, 150)  # ns; at least and at most
_MOST_BYTES = 64 * MOST_JOINTS * 4  # of one JointState
_LEAST_TRAVEL = 3 * np.pi  # rad; further than a joint with limits can turn
_SAME_PERIOD = 0.03
_STAMP = struct.Struct("<iI").unpack_from
_KEPT_STAMPS = 512


class Intake:
    """`epoch` counts the changes of signals or rate. Rows come only while `period` is set."""

    def __init__(self, source: Source) -> None:
        self._source, self._fields = source, MessageTypes().fields(JOINT_STATE)
        self.epoch = self.malformed = 0
        self.problem = ""  # why no rows come although messages do
        self.live: LiveSignals | None = None
        self.subsystems: Subsystems = {}
        self.period = 0.0
        self._held: Collection[str] = ()
        self._stamps: dict[float, tuple[int, int]] = {}
        self._older_stamps = self._stamps
        self.follow(None)

    def follow(self, model: Model | None) -> None:
        """Reads the model's signals from now on; with None, those that the parameters ask for."""
        subsystems = subsystems_of(model) if model else self._source.subsystems
        period, held = (model.period, model.held) if model else (None, _commands(subsystems))
        if self.live and subsystems and [*subsystems.items()] == [*self.subsystems.items()]:
            change = abs((period or self.period) / self.period - 1)
            if held == self._held and change < _SAME_PERIOD:
                return
        self.subsystems, self._held = subsystems or {}, held
        self._survey: list[tuple[str, Any, int]] = []
        self._travel: Counter[str] = Counter()
        self.live, self.period, self.problem = None, 0.0, ""
        self.epoch += 1
        if period:
            self._start(period)

    def see_topics(self, types: Mapping[str, str]) -> None:
        """Finds a preset's topics among those that exist, given with their types."""
        if self._source.preset and not self.subsystems:
            from hybrid_model_learning.telemetry.preset_fitting import on_topics

            try:
                self.subsystems = on_topics(self._source.preset, types)
            except InputError as error:
                self.problem = str(error)
                return
            self._held = _commands(self.subsystems)
            wanted = ", ".join(self._source.preset.types)
            self.problem = "" if self.subsystems else f"the preset's topics are absent: {wanted}"

    @property
    def topics(self) -> list[str]:
        """As the signals spell them."""
        if not self.subsystems:
            return [JOINT_STATES] if self._source.searches else []
        signals = signals_of(self.subsystems.values())
        return list(dict.fromkeys(signal.partition(".")[0] for signal in signals))

    def push(self, topic: str, message: Any, received: int) -> Rows | None:
        """`topic` has a leading slash, and `received` is in nanoseconds."""
        if type(message) is bytes:
            if not 12 <= len(message) <= _MOST_BYTES:
                self.malformed += 1
                return None
            stamp = _STAMP(message, 4)
        else:
            stamp = stamp_of(message) or (0, 0)
        if len(self._stamps) > _KEPT_STAMPS:
            self._stamps, self._older_stamps = {}, self._stamps
        self._stamps[stamp[0] + stamp[1] * 1e-9] = stamp
        try:
            if self.live:
                return self.live.push(topic, message, received)
            return self._surveyed(topic, message, received)
        except InputError as error:
            self.problem, self._survey = str(error), []
            self.malformed += bool(self.live)
            return None

    def stamp(self, time: float) -> tuple[int, int]:
        """A row's time in seconds and nanoseconds: its message's own, which a float rounds."""
        exact = self._stamps.get(time) or self._older_stamps.get(time)
        return exact or divmod(round(time * 1e6) * 1000, 10**9)

    def strangers(self, message: Any) -> list[str]:
        """The wheels in a `JointState` that are not being read."""
        with suppress(UndecodableError):
            wheels = named_wheels([*self.subsystems, *self._decoded(message).name[:MOST_JOINTS]])
            return [wheel for wheel in wheels if wheel not in self.subsystems]
        return []

    @property
    def counts(self) -> dict[str, int]:
        counts = self.live.counts if self.live else {}
        return {"malformed": self.malformed + counts.pop("undecodable", 0), **counts}

    def _start(self, period: float) -> LiveSignals:
        check_limits(self.subsystems, period)
        self.live = LiveSignals(signals_of(self.subsystems.values()), period, self._held)
        self.period, self.problem = period, ""
        self.epoch += 1
        return self.live

    def _surveyed(self, topic: str, message: Any, received: int) -> Rows | None:
        self._survey.append((topic, message, received))
        lasted = abs(received - self._survey[0][2]) >= _SURVEY_TIME
        if len(self._survey) < _SURVEY_MESSAGES[not lasted]:
            return None
        survey, self._survey = self._survey, []
        decoded = list(self._decodable(survey))
        if not self.subsystems:
            wheels, command = self._wheels(decoded), self._source.command_topic
            subsystems = {joint: joint_signals(joint, JOINT_STATES, command) for joint in wheels}
            check_limits(subsystems, None)
            self.subsystems, self._held = subsystems, _commands(subsystems)
        signals = [s for s in signals_of(self.subsystems.values()) if s not in self._held]
        samples = _samples(decoded, signals)
        intervals = [interval for s in signals if (interval := samples.interval(s)) > 0]
        if not intervals:
            raise InputError(f"no message holds a number for {', '.join(signals[:4])}")
        live = self._start(float(f"{min(intervals):.4g}"))
        return Rows(np.vstack([live.push(on, m, at).table for on, m, _, at in decoded]))

    def _decoded(self, message: Any) -> Any:
        return layout_of(message, self._fields).skeleton if type(message) is bytes else message

    def _decodable(self, survey: Sequence[Any]) -> Iterator[Any]:
        for topic, message, received in survey:
            try:
                yield topic, message, self._decoded(message), received
            except UndecodableError:
                self.malformed += 1

    def _wheels(self, decoded: Sequence[Any]) -> list[str]:
        """By name or, failing that, the joints that turn on and on."""
        joints = list(dict.fromkeys(name for _, _, fields, _ in decoded for name in fields.name))
        if len(joints) > MOST_JOINTS:
            raise InputError(f"{len(joints)} joints; the limit is {MOST_JOINTS}")
        if wheels := named_wheels(joints):
            return wheels
        driven = [joint for joint in joints if not is_undriven(joint)]
        speeds = [str(joint_signals(joint, JOINT_STATES).velocity) for joint in driven]
        samples = _samples(decoded, speeds)
        for joint, speed, column in zip(driven, speeds, samples.values.T, strict=True):
            self._travel[joint] += np.nan_to_num(np.nansum(column) * samples.interval(speed))
        if any(abs(angle) > 2 * _LEAST_TRAVEL for angle in self._travel.values()):
            return [joint for joint in driven if abs(self._travel[joint]) > _LEAST_TRAVEL]
        names = ", ".join(joints[:12]) or "none"
        raise InputError(f"no joint is named as a wheel or has rolled yet; joints: {names}")


def _commands(subsystems: Subsystems | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(s.command for s in (subsystems or {}).values() if s.command))


def _samples(decoded: Sequence[Any], signals: Sequence[str]) -> Samples:
    paths = [parse_path(signal) for signal in signals]
    table = np.full((len(decoded), 3 + len(paths)), np.nan)
    for row, (topic, message, fields, received) in zip(table, decoded, strict=True):
        steps = [path.steps if absolute(path.topic) == topic else ("",) for path in paths]
        found = [received * 1e-9, *(stamp_of(fields) or (None, None)), *pick_all(fields, steps)]
        for column, value in enumerate(found):
            if isinstance(value, Slot):
                row[column] = struct.unpack_from(value.code, message, value.offset)[0]
            elif isinstance(value, int | float | np.number):
                row[column] = value
    stamps = table[:, 1] + table[:, 2] * 1e-9
    return Samples(tuple(signals), table[:, 3:], stamps, table[:, 0], np.arange(len(table)))
