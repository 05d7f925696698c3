"""What a log holds, and what could be learned from it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.settings.logs import SubsystemSignals
from hybrid_model_learning.telemetry.logs import Log, open_log
from hybrid_model_learning.telemetry.pace import gap_seconds, typical_interval
from hybrid_model_learning.telemetry.recording import Recording
from hybrid_model_learning.telemetry.wheel_search import find_wheels

SAMPLES_TO_SEE_A_FAULT = 5
QUICKEST_FAULT = 0.1  # seconds
_OTHER_CLOCK = 60.0  # seconds between stamps and the recorder's clock


@dataclass
class TopicFacts:
    name: str
    type: str
    messages: int
    rate: float | None  # Hz
    gaps: int  # silences long enough to end a sequence
    longest_gap: float | None  # seconds


@dataclass
class WheelFacts:
    name: str
    side: str | None
    current: str
    velocity: str
    command: str | None
    current_rate: float | None
    velocity_rate: float | None
    fault_seen_within: float | None  # seconds; None for a wheel that cannot be learned


@dataclass
class Inspection:
    log: str
    kind: str
    duration: float  # seconds
    topics: list[TopicFacts]
    wheels: list[WheelFacts] = field(default_factory=list)
    clock: str | None = None
    dead: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    learn: str | None = None  # the command to run next


def inspect_log(path: Path, msg_paths: Sequence[Path] = ()) -> Inspection:
    with open_log(path, msg_paths) as log:
        times = log.received()
        spans = [limit for t in times.values() if len(t) for limit in (t.min(), t.max())]
        found = Inspection(
            log=str(path),
            kind="bag" if log.is_bag else "table",
            duration=round(float(np.ptp(spans)), 6) if spans else 0.0,
            topics=[_topic(*topic[:3], times.get(topic.name, np.empty(0))) for topic in log.topics],
        )
        try:
            _add_wheels(found, log)
        except InputError as error:  # The topics are still worth seeing.
            found.warnings.append(str(error))
        found.warnings = list(dict.fromkeys([*log.warnings, *found.warnings]))
    if any(wheel.fault_seen_within for wheel in found.wheels):
        options = [word for folder in msg_paths for word in ("--msg-path", _argument(folder))]
        out = Path("out", path.absolute().stem)
        found.learn = shlex.join(["hml", "learn", _argument(path), *options, "--out", str(out)])
    return found


def _topic(name: str, kind: str, messages: int, times: Floats) -> TopicFacts:
    interval = typical_interval(times)
    steps = np.diff(np.sort(times))
    gaps = steps[steps > gap_seconds(interval)]
    longest = round(float(gaps.max()), 3) if len(gaps) else None
    return TopicFacts(name, kind, messages, _rate(interval), len(gaps), longest)


def _add_wheels(found: Inspection, log: Log) -> None:
    wheels = find_wheels(log)
    if not wheels:
        return
    signals = list(dict.fromkeys(signal for wheel in wheels.values() for signal in wheel.signals))
    recording = log.read(signals, [wheel.command for wheel in wheels.values() if wheel.command])
    found.wheels = [_wheel(name, wheel, recording) for name, wheel in wheels.items()]
    found.dead = [cause for signal in signals if (cause := recording.dead(signal))]
    found.warnings += recording.warnings
    if len(recording.time):
        found.clock = f"{recording.time[0]:.3f} to {recording.time[-1]:.3f} s"
        ahead = 0 if recording.received is None else recording.received - recording.time
        if abs(np.median(ahead)) > _OTHER_CLOCK:
            found.clock += ", by stamps that are not on the recorder's clock"


def _wheel(name: str, wheel: SubsystemSignals, recording: Recording) -> WheelFacts:
    current, velocity = str(wheel.current), str(wheel.velocity)
    intervals = [
        typical_interval(recording.time[np.isfinite(recording.values[:, column])])
        for column in map(recording.signals.index, (current, velocity))
    ]
    is_alive = np.isfinite(intervals).all() and not any(map(recording.dead, (current, velocity)))
    delay = max(SAMPLES_TO_SEE_A_FAULT * max(intervals), QUICKEST_FAULT)
    return WheelFacts(
        name=name,
        side=wheel.side,
        current=current,
        velocity=velocity,
        command=wheel.command,
        current_rate=_rate(intervals[0]),
        velocity_rate=_rate(intervals[1]),
        fault_seen_within=float(f"{delay:.2g}") if is_alive else None,
    )


def _rate(interval: float) -> float | None:
    return float(f"{1 / interval:.3g}") if interval > 0 else None


def _argument(path: Path) -> str:
    """A path that cannot be taken for an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)
