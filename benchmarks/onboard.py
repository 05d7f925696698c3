"""How soon and how well the estimator and the learner find modes, on simulated rovers.

python -m benchmarks.onboard [--rovers 6] [--seed 100]
"""

import argparse
from dataclasses import replace

import numpy as np

from benchmarks.onboard_drive import Onboard, Seen, recording_of_run, truth_at
from hybrid_model_learning.arrays import Ints
from hybrid_model_learning.onboard.kinds import KIND_NAMES
from hybrid_model_learning.onboard.online import OnlineWheels
from hybrid_model_learning.pipeline.learning import Plan, learn_model
from hybrid_model_learning.pipeline.models import Model
from hybrid_model_learning.pipeline.tracks import track_modes
from hybrid_model_learning.simulation.faults import Fault
from hybrid_model_learning.simulation.rovers import ROVERS, Rover, random_rover
from hybrid_model_learning.simulation.scenarios import simulate_rover
from hybrid_model_learning.simulation.simulator import RoverRun
from hybrid_model_learning.telemetry.recording import Recording
from hybrid_model_learning.telemetry.wheel_names import wheels_from_joints

FAULTS = {"sticking": "high_load", "slipping": "low_load", "stalled": "stalled"}
NOMINAL, IDLE, UNKNOWN = map(KIND_NAMES.index, ("nominal", "idle", "unknown"))


def cruising_at(run: RoverRun, after: float, seconds: float = 4.0) -> float:
    """The first time from `after` at which every wheel rolls on for so long."""
    width = round((seconds + 1) / run.period)
    rolling = np.convolve((run.modes == NOMINAL).all(axis=1), np.ones(width), "valid") == width
    return float(run.time[np.flatnonzero(rolling & (run.time[: len(rolling)] >= after))[0]] + 1)


def first_sight(rover: Rover, seed: int) -> tuple[float, float, dict[str, tuple[float, float]]]:
    """Driving until the first model, the accuracy after 30 s of it, and each new fault's delays."""
    healthy = simulate_rover(rover=rover, duration=420, seed=seed)
    starts = [cruising_at(healthy, after) for after in (240, 300, 360)]
    faults = [
        Fault(w, kind, t, t + 4) for w, (kind, t) in enumerate(zip(FAULTS, starts, strict=True))
    ]
    run = simulate_rover(rover=rover, duration=420, seed=seed, faults=faults)
    named: dict[str, float] = {}
    with Onboard(run.names, run.period) as onboard:
        seen = onboard.drive(run)
        lateness = onboard.estimator.live.lookahead * run.period
    for time, revision in onboard.published:
        for fault in faults:
            modes = revision.model.subsystems[run.names[fault.wheel]].names
            if FAULTS[fault.kind] in modes and time > fault.start:
                named.setdefault(fault.kind, time - fault.start)
    truth, delays = truth_at(run, seen), {}
    for fault in faults:
        showing = (seen.time >= fault.start) & (seen.time < fault.end)
        flagged = seen.time[showing & (seen.kinds[:, fault.wheel] > IDLE)]
        flag = flagged[0] - fault.start + lateness if len(flagged) else np.inf
        delays[fault.kind] = flag, named.get(fault.kind, np.inf)
    driving = np.cumsum((truth != IDLE).any(axis=1)) * run.period
    early = (driving >= 30) & (driving < 60)
    first = driving[(seen.kinds != UNKNOWN).any(axis=1).argmax()]
    return first, float((seen.kinds == truth)[early].mean()), delays


def causal_kinds(model: Model, recording: Recording) -> Ints:
    tracks = track_modes(model, recording, causal=True)
    return np.column_stack(
        [
            np.array([KIND_NAMES.index(model.subsystems[n].kind(m)) for m in t.names])[t.modes]
            for n, t in tracks.items()
        ]
    )


def known_faults(run: RoverRun, seen: Seen, lateness: float) -> dict[str, tuple[float, float]]:
    """Each kind's F1 and median delay in the second half, as published, lookahead included."""
    late = seen.time > run.time[-1] / 2
    time, kinds, truth, found = seen.time[late], seen.kinds[late], truth_at(run, seen)[late], {}
    for fault, name in FAULTS.items():
        true, said = (each == KIND_NAMES.index(name) for each in (truth, kinds))
        delays = []
        for row, wheel in zip(*np.nonzero(true[1:] & ~true[:-1]), strict=True):
            length = np.append(true[row + 1 :, wheel], False).argmin()
            if length * run.period >= 0.5:
                hits = np.flatnonzero(said[row + 1 : row + 1 + length, wheel])
                delays.append(time[row + 1 + hits[0]] - time[row + 1] if len(hits) else np.inf)
        f1 = 2 * (true & said).sum() / (true.sum() + said.sum())
        found[fault] = float(f1), float(np.median(delays)) + lateness
    return found


def rows_of(recording: Recording, start: int, stop: int) -> Recording:
    parts = {name: getattr(recording, name)[start:stop] for name in ("values", "time", "arrived")}
    return replace(recording, **parts, bounds=np.array([0, len(parts["time"])]))


def recursive_em(recording: Recording, run: RoverRun) -> Model:
    """One pass of recursive EM alone, from a batch fit to the first quarter."""
    early, step = len(recording.time) // 4, round(4 / run.period)
    start = learn_model(rows_of(recording, 0, early), wheels_from_joints(run.names), Plan())
    online = OnlineWheels(start, recording, 600.0)
    for first in range(0, len(recording.time), step):
        online.learn(online.series(rows_of(recording, first, first + step))[0], list(run.names))
    return online.model


def long_drive(rover: Rover, seed: int) -> tuple[dict[str, tuple[float, float]], list[float]]:
    """Known faults; then the accuracy of batch learning, of the learner, and of recursive EM."""
    run = simulate_rover("mixed", rover=rover, duration=900, seed=seed)
    with Onboard(run.names, run.period) as onboard:
        seen = onboard.drive(run, block=1.0)
        lateness = onboard.estimator.live.lookahead * run.period
    recording = recording_of_run(run)
    batch = learn_model(recording, wheels_from_joints(run.names))
    models = batch, onboard.published[-1][1].model, recursive_em(recording, run)
    accuracy = [
        float((causal_kinds(m, recording) == run.modes)[run.arrived].mean()) for m in models
    ]
    return known_faults(run, seen, lateness), accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rovers", type=int, default=6, help="the default one, and random ones")
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    print("Faults are sticking / slipping / stalled. Times are seconds.")
    print(
        f"{'rover':<18}first model  accuracy  {'new: flagged':<18}{'new: named':<18}"
        f"{'known: F1':<18}{'known: delay':<18}batch / learner / recursive EM"
    )
    table = []
    for seed in range(options.seed, options.seed + options.rovers):
        rover = random_rover(seed) if seed > options.seed else ROVERS["default"]
        first, early, new = first_sight(rover, seed)
        known, accuracy = long_drive(rover, seed)
        pairs = np.transpose([*new.values()]), np.transpose([*known.values()])
        table.append([first, early, *np.ravel(pairs), *accuracy])
        _show(f"{rover.wheels} wheels, {rover.rate:g} Hz", table[-1])
    _show("median", np.median(table, axis=0).tolist())


def _show(name: str, row: list[float]) -> None:
    triples = [
        "/".join(f"{value:.{digits}f}" for value in row[at : at + 3]).ljust(18)
        for at, digits in zip(range(2, 17, 3), (2, 1, 2, 2, 3), strict=True)
    ]
    print(f"{name:<18}{row[0]:<13.1f}{row[1]:<10.3f}{''.join(triples)}", flush=True)


if __name__ == "__main__":
    main()
