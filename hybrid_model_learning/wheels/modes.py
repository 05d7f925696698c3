"""Learns one wheel: fits every template, and keeps the modes that differ physically and last."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.inference.layout import moments_of, pack
from hybrid_model_learning.inference.novelty import Novelty
from hybrid_model_learning.inference.passes import (
    Posterior,
    expected_moments,
    labels_for,
    smooth_modes,
)
from hybrid_model_learning.learning.em import Fit
from hybrid_model_learning.model.automaton import UNKNOWN, Automaton, normalised
from hybrid_model_learning.model.guards import Guard
from hybrid_model_learning.model.series import Series
from hybrid_model_learning.wheels.calibration import LearningRows
from hybrid_model_learning.wheels.drivetrain import Drivetrain
from hybrid_model_learning.wheels.kinds import FAULT_KINDS, KINDS
from hybrid_model_learning.wheels.motion import wheel_series
from hybrid_model_learning.wheels.templates import (
    TEMPLATES,
    at_rate,
    fit_near,
    template_model,
    with_broad_faults,
    with_rare_unknown,
)
from hybrid_model_learning.wheels.verdicts import judge, regime_use

_NOVEL_MISFIT, _NOVEL_OVER_USUAL, _NOVEL_TIME = 5.5, 25.0, 0.25
_MOST_RAISE, _SMOOTH = 4.0, 0.12
_ROUNDS = 4
_DIRECTION_GUARD = Guard("velocity", 0.0)
_GUARD_DEVIANCE = 9.0  # by chance, 3 times in 1,000


class WheelData(NamedTuple):
    """One wheel's rows for learning."""

    table: Floats
    motions: Ints
    load: Floats
    chosen: LearningRows


class KnownModes(NamedTuple):
    """An earlier model of the wheel. Its modes keep their names, and none is dropped."""

    model: Automaton
    kinds: Mapping[str, str]


class WheelFit(NamedTuple):
    model: Automaton  # for every sample
    kinds: dict[str, str]
    novelty: Novelty
    fit: Fit  # on the learning rows
    data: Series  # those rows


def learn_wheel(
    wheel: WheelData,
    drivetrain: Drivetrain,
    *,
    guards: Sequence[Guard] | None = None,
    most_modes: int | None = None,
    known: KnownModes | None = None,
) -> WheelFit:
    """Without `guards`, it tries whether faults depend on the direction of travel."""
    stride, fresh = wheel.chosen.stride, wheel.chosen.fresh
    period = stride * drivetrain.period
    model, kinds, kept = _start(drivetrain, period, known)
    model = replace(model, sample_weight=wheel.chosen.weight).with_guards(guards or ())
    for remaining in reversed(range(_ROUNDS)):
        data = wheel_series(wheel.table, wheel.motions, fresh, kinds, period)
        fit = fit_near(model, data, kinds, drivetrain)
        beliefs = smooth_modes(fit.model, data)
        use = regime_use(fit.model, beliefs, data, wheel.load, drivetrain, period)
        was = [kinds[mode] for mode in model.regime_modes]
        verdicts = judge(was, use, kept, most_modes)
        names = [
            mode if keep else verdict and _name_of(verdict, kinds)
            for mode, keep, verdict in zip(model.regime_modes, kept, verdicts, strict=True)
        ]
        if not remaining or names == list(model.regime_modes):
            break
        model, kept = _rebuilt(fit.model, names, kinds, kept, drivetrain, period)
    if guards is None and _depends_on_direction(fit.model, data, kinds):
        fit = fit_near(fit.model.with_guards([_DIRECTION_GUARD]), data, kinds, drivetrain)
    kinds = {mode: kinds[mode] for mode in fit.model.modes}
    novelty = _novelty(beliefs, wheel, drivetrain)
    return WheelFit(
        with_broad_faults(at_rate(fit.model, 1 / stride), kinds, drivetrain),
        kinds,
        novelty,
        fit,
        data,
    )


def _start(
    drivetrain: Drivetrain, period: float, known: KnownModes | None
) -> tuple[Automaton, dict[str, str], list[bool]]:
    """The known regimes and the templates, each mode's kind, and which regimes must be kept."""
    kinds = {UNKNOWN: "stalled"} | {kind: kind for kind in KINDS}
    if known is None:
        return template_model(drivetrain, period), kinds, [False] * len(TEMPLATES)
    earlier = known.model.select(
        [r for r, m in enumerate(known.model.regime_modes) if m != UNKNOWN]
    )
    kinds = {mode: known.kinds[mode] for mode in earlier.modes} | kinds
    had = [kinds[mode] for mode in earlier.regime_modes]
    added = [template for template in TEMPLATES if template[0] not in had]
    model = template_model(drivetrain, period, [*((kind, 1.0, 1.0) for kind in had), *added])
    model.D[: len(had)], model.R[: len(had)] = earlier.D, earlier.R
    modes = (*earlier.regime_modes, *model.regime_modes[len(had) :])
    return replace(model, regime_modes=modes), kinds, [True] * len(had) + [False] * len(added)


def _name_of(kind: str, kinds: Mapping[str, str]) -> str:
    """An operator's name for this kind, if there is one."""
    return next((mode for mode, its in kinds.items() if its == kind and mode != UNKNOWN), kind)


def _rebuilt(
    model: Automaton,
    names: list[str | None],
    kinds: Mapping[str, str],
    kept: list[bool],
    drivetrain: Drivetrain,
    period: float,
) -> tuple[Automaton, list[bool]]:
    """Drops and renames regimes. A wheel that was never nominal gets the rover's nominal back."""
    named = [(name, regime) for regime, name in enumerate(names) if name]
    named.sort(key=lambda each: KINDS.index(kinds[each[0]]))
    lacks_nominal = kinds[named[0][0]] != "nominal"
    if lacks_nominal:
        named.insert(0, (_name_of("nominal", kinds), named[1][1]))
    model = model.select([regime for _, regime in named])
    if lacks_nominal:
        nominal = template_model(drivetrain, period, TEMPLATES[:1])
        model.D[0], model.R[0] = nominal.D[0], nominal.R[0]
    modes = tuple(name for name, _ in named)
    model = with_rare_unknown(replace(model, regime_modes=modes), period)
    return model, [kept[regime] for _, regime in named]


def _depends_on_direction(model: Automaton, data: Series, kinds: Mapping[str, str]) -> bool:
    """A likelihood-ratio test on the rate at which a nominal wheel enters each fault."""
    faults = [mode for mode in model.modes if mode != UNKNOWN and kinds[mode] in FAULT_KINDS]
    if not faults:
        return False
    flat = pack(model.with_guards([_DIRECTION_GUARD]))
    counts = moments_of(expected_moments(flat, data, labels_for(model, data))[1], flat).transitions
    nominal = [kinds[mode] == "nominal" for mode in model.regime_modes]
    leaving = model.by_mode(counts[:, nominal].sum(axis=1))
    exposure = normalised(leaving.sum(axis=1))
    for fault in faults:
        entries = leaving[:, model.modes.index(fault)] + 1e-9
        if 2 * entries @ np.log(entries / (entries.sum() * exposure + 1e-9)) > _GUARD_DEVIANCE:
            return True
    return False


def _novelty(beliefs: Posterior, wheel: WheelData, drivetrain: Drivetrain) -> Novelty:
    stride = wheel.chosen.stride
    measured = np.isfinite(wheel.table[:, -1]).mean() if stride == 1 else 1.0
    samples = max(round(_NOVEL_TIME / drivetrain.period * min(2 * measured, 1)), 3)
    rolling = beliefs.misfit[np.isfinite(wheel.load)]
    limit = max(_NOVEL_MISFIT, _NOVEL_OVER_USUAL * float(np.median(rolling)) if len(rolling) else 0)
    usual = Novelty(limit, max(round(samples / stride), 3)).above(beliefs.misfit)
    # On smooth ground, a fault that was too brief to make a mode must not hide its next episode.
    most = limit * _MOST_RAISE * max(drivetrain.roughness / _SMOOTH, 1.0) ** 2
    return Novelty(min(usual.misfit, most), samples)
