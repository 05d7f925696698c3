"""What a new model must show before it replaces the one in force."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats
from hybrid_model_learning.inference.novelty import Novelty
from hybrid_model_learning.inference.passes import filter_modes
from hybrid_model_learning.onboard.clarity import clear_rows, scales_of
from hybrid_model_learning.pipeline.models import Model, Subsystem, SubsystemData
from hybrid_model_learning.pipeline.tracks import track_subsystem
from hybrid_model_learning.telemetry.recording import Recording
from hybrid_model_learning.wheels.balance import DIRECTION
from hybrid_model_learning.wheels.drivetrain import Drivetrain
from hybrid_model_learning.wheels.templates import with_broad_faults
from hybrid_model_learning.wheels.verdicts import HIGH_RATIO, LOW_RATIO

_BANDS = {
    "nominal": (0.85, 1.2),
    "high_load": (HIGH_RATIO, np.inf),
    "low_load": (-np.inf, LOW_RATIO),
}
_WIDEST_NOMINAL = 0.2  # × the rolling current: a broader nominal would swallow faults
_MOST_REGIMES = 3  # of one mode
_ENOUGH_RECALL = (0.9, 0.7)
# A narrow early calibration flatters itself on the usual rows, and must not shut out a wider one.
_WORSE_BALANCE = 2.0
_MOST_MISFIT = 20.0
_CLEAR_SHARE = 0.25  # of a new mode's rows
_CLEAR_TIME = (0.4, 2.0)  # s that must be clear, with that share and without


def load_ratios(wheel: Subsystem, drivetrain: Drivetrain) -> Floats:
    """Each regime's load over the drivetrain's nominal one, at half the top speed."""
    return 1 + drivetrain.excess(wheel.automaton.D) / drivetrain.rolling_current


def anchored(wheel: Subsystem, before: Subsystem, drivetrain: Drivetrain) -> Subsystem:
    """Keeps each mode's load in its kind's band, so that nominal cannot creep after wear."""
    modes = wheel.automaton.regime_modes
    had = before.automaton.regime_modes
    kept = [r for r, m in enumerate(modes) if modes[:r].count(m) < max(_MOST_REGIMES, had.count(m))]
    wheel = _alert(wheel, max(before.novelty.misfit, Novelty().misfit), drivetrain)
    wheel = replace(wheel, automaton=wheel.automaton.select(kept))
    ratios, earlier = load_ratios(wheel, drivetrain), load_ratios(before, drivetrain)
    for regime, mode in enumerate(wheel.automaton.regime_modes):
        kind = wheel.kind(mode)
        alike = np.array([before.kind(each) == kind for each in had])
        if kind in _BANDS and alike.any() and (mode in had or kind == "nominal"):
            edges = [*_BANDS[kind], *earlier[alike]]
            shift = np.clip(ratios[regime], min(edges), max(edges)) - ratios[regime]
            wheel.automaton.D[regime, 0, DIRECTION] += shift * drivetrain.rolling_current
            if kind == "nominal":
                widest = (_WIDEST_NOMINAL * drivetrain.rolling_current) ** 2
                noise = wheel.automaton.R[regime]
                np.minimum(noise, max(widest, before.automaton.R[alike].max()), out=noise)
    return wheel


def watchful(model: Model) -> Model:
    if not (drivetrain := model.drivetrain):
        return model
    wheels = {n: _alert(model.subsystems[n], _MOST_MISFIT, drivetrain) for n in model.wheels}
    return replace(model, subsystems={**model.subsystems, **wheels})


def _alert(wheel: Subsystem, most_misfit: float, drivetrain: Drivetrain) -> Subsystem:
    """A fault that a fit could not name must not teach it to overlook that fault."""
    novelty = wheel.novelty._replace(misfit=min(wheel.novelty.misfit, most_misfit))
    broad = with_broad_faults(wheel.automaton, wheel.kinds, drivetrain)
    return replace(wheel, automaton=broad, novelty=novelty)


def cautious(wheel: Subsystem, before: Subsystem) -> Subsystem:
    """Takes from a fit only its new names and modes, and leaves the known modes' numbers."""
    kinds, had = ([each.kind(m) for m in each.automaton.regime_modes] for each in (wheel, before))
    if kinds == had:
        renamed = replace(before.automaton, regime_modes=wheel.automaton.regime_modes)
        return replace(before, automaton=renamed, kinds=wheel.kinds)
    D, R = wheel.automaton.D.copy(), wheel.automaton.R.copy()
    for kind in set(had):
        places = ([r for r, each in enumerate(own) if each == kind] for own in (kinds, had))
        for new, old in zip(*places, strict=False):
            D[new], R[new] = before.automaton.D[old], before.automaton.R[old]
    return replace(wheel, automaton=replace(wheel.automaton, D=D, R=R))


def without_doubtful(
    wheel: Subsystem, before: Subsystem, data: SubsystemData, drivetrain: Drivetrain
) -> Subsystem:
    """Drops a new load mode that only hard driving showed. Once kept, it would stay for good."""
    doubtful = [mode for mode in _BANDS if mode in wheel.names and mode not in before.names]
    if not doubtful or data.loads is None:
        return wheel
    track = track_subsystem(wheel, data, causal=False)
    for mode in doubtful:
        rows = (track.modes == track.names.index(mode)) & np.isfinite(data.loads[:, 0])
        clear = clear_rows(data.series.table[rows], data.loads[rows, 0], scales_of(drivetrain))
        rows_each = len(rows) / max(data.series.measured.sum(), 1)  # for a slow current
        needed = _CLEAR_TIME[bool(clear < _CLEAR_SHARE * rows.sum())]
        if mode != "nominal" and clear * rows_each * drivetrain.period < needed:
            kept = [r for r, each in enumerate(wheel.automaton.regime_modes) if each != mode]
            kinds = {each: kind for each, kind in wheel.kinds.items() if each != mode}
            wheel = replace(wheel, automaton=wheel.automaton.select(kept), kinds=kinds)
    return wheel


class Score(NamedTuple):
    log_likelihood: float  # per held-out sample
    recall: float  # the share of the kept faults' rows that it does not call nominal or idle

    def loses_faults(self, before: "Score", *, has_new_mode: bool) -> bool:
        """What was marked as unknown is seldom all one fault, so a new mode needs to find less."""
        return self.recall < min(before.recall, _ENOUGH_RECALL[has_new_mode])


class KeptFaults(NamedTuple):
    recording: Recording
    rows: dict[str, Bools]


def scores(model: Model, held_out: Recording, faults: KeptFaults | None) -> dict[str, Score]:
    fits = {
        data.name: filter_modes(model.subsystems[data.name].automaton, data.series).log_likelihood
        for data in model.data(held_out)
    }
    recalls = {
        data.name: _recall(model.subsystems[data.name], data, faults.rows[data.name])
        for data in (model.data(faults.recording) if faults else ())
        if faults and data.name in faults.rows
    }
    count = len(held_out.values)
    return {name: Score(fit / count, recalls.get(name, 1.0)) for name, fit in fits.items()}


def _recall(wheel: Subsystem, data: SubsystemData, faults: Bools) -> float:
    track = track_subsystem(wheel, data, causal=False)
    alarming = np.array([wheel.kind(mode) not in ("nominal", "idle") for mode in track.names])
    return float(alarming[track.modes[faults]].mean())


def calibrated_soundly(model: Model, before: Model, held_out: Recording) -> bool:
    """Two drivetrains mask different rows, so their balances' errors are compared instead."""
    errors = []
    for each in (model, before):
        assert each.drivetrain
        loads = [data.loads[:, 0] for data in each.data(held_out) if data.loads is not None]
        errors.append(np.abs(np.array(loads) - 1) * each.drivetrain.rolling_current)
    both = np.isfinite(errors).all(axis=0)
    if not both.any():
        return True
    new, old = (np.median(each[both]) for each in errors)
    return bool(new <= _WORSE_BALANCE * old)
