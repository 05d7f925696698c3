"""An operator's names for the wheels' modes, and what the wheels learn from the answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools
from hybrid_model_learning.inference.novelty import unknown_samples
from hybrid_model_learning.inference.passes import Posterior, smooth_modes
from hybrid_model_learning.model.automaton import UNKNOWN, Automaton, check_sizes
from hybrid_model_learning.queries.answers import Answered, answered, meanings, name_key
from hybrid_model_learning.wheels.balance import CURRENT, HELD
from hybrid_model_learning.wheels.drivetrain import Drivetrain
from hybrid_model_learning.wheels.kinds import FAULT_KINDS, KINDS, ROLLING_KINDS
from hybrid_model_learning.wheels.modes import WheelData, WheelFit
from hybrid_model_learning.wheels.motion import motion_evidence
from hybrid_model_learning.wheels.templates import TEMPLATES, at_rate, fit_near, template_model

_PARKED = 0.9  # A stretch that is idle for less of its time is named for the rest.
_OVERRULED = 0.8  # A regime with this share of its rows under other names changes hands.
_LEAST_LOAD_CHANGE = 0.12  # from nominal, for a fault that only the operator has noticed
_CLEAR_LOAD_CHANGE = 0.3  # from nominal, at which a new name is not one for nominal
_FULL_VOTE = 40  # rows


class _Reading(NamedTuple):
    """What the fit without answers makes of an answer's stretch."""

    answer: int
    name: str
    mode: str | None  # the fitted mode there; None if none fits
    kind: str
    ratio: float  # the median load over nominal
    rows: int

    def bears_out(self, kind: str) -> bool:
        """A fault fitted to rows that show no sign of it would raise alarms everywhere."""
        change = {"high_load": self.ratio - 1, "low_load": 1 - self.ratio}.get(kind, 0.0)
        return kind == self.kind or kind not in FAULT_KINDS or change > _LEAST_LOAD_CHANGE


class _Wheel(NamedTuple):
    found: WheelFit
    data: WheelData
    said: Answered  # on the learning rows
    beliefs: Posterior | None
    readings: list[_Reading]


def name_wheels(
    fits: Sequence[tuple[WheelFit, WheelData]], answers: Sequence[Answered], drivetrain: Drivetrain
) -> list[WheelFit]:
    """A name claims the mode that it was given to, on every wheel, or else makes a new one."""
    wheels = [_read(*fit, said) for fit, said in zip(fits, answers, strict=True)]
    kinds = _kinds_of_names(wheels)
    claims = [_claims(wheel, kinds) for wheel in wheels]
    usual = _usual_names(wheels, claims)
    return [
        _refitted(wheel, usual | own, kinds, drivetrain)
        for wheel, own in zip(wheels, claims, strict=True)
    ]


def outvoted_names(
    fits: Sequence[tuple[WheelFit, WheelData]], answers: Sequence[Answered]
) -> list[str]:
    """Names that an answer at a false alarm tied to a fault, and that more give to nominal.

    Never the reverse: questions seek out the false alarms, so those would outnumber the rest.
    """
    wheels = [_read(*fit, said) for fit, said in zip(fits, answers, strict=True)]
    votes = _votes(wheels)
    held = {m: kind for wheel in wheels for m, kind in wheel.found.kinds.items() if not _is_kind(m)}
    counts = {name: Counter(kind for kind, _ in votes.get(name_key(name), ())) for name in held}
    return [n for n, own in counts.items() if 0 < own[held[n]] < own["nominal"]]


def _shown(data: WheelData) -> Bools:
    """The rows that show what the wheel does. Elsewhere its likeliest mode is a mere prior."""
    return np.isfinite(data.table[:, CURRENT]) | (data.motions == HELD)


def _read(found: WheelFit, data: WheelData, said: Answered) -> _Wheel:
    if not said.names:
        return _Wheel(found, data, said, None, [])
    said, modes = said.at(data.chosen.rows), found.fit.model.modes
    beliefs = smooth_modes(found.fit.model, found.data)
    rule = found.novelty._replace(samples=max(found.novelty.samples // data.chosen.stride, 3))
    novel = unknown_samples(beliefs.misfit, found.data.fresh, rule, causal=False)
    likeliest, shown, readings = beliefs.modes, _shown(data), []
    idle = np.array([found.kinds[mode] == "idle" for mode in modes])[likeliest]
    for index, answer in enumerate(said.answers):
        span = slice(answer.first_row, answer.last_row + 1)
        rows = answer.first_row + np.flatnonzero((said.owner[span] == index) & shown[span])
        if answer.mode == UNKNOWN or not len(rows):
            continue
        rows = rows if idle[rows].mean() >= _PARKED else rows[~idle[rows]]
        mode = modes[np.bincount(likeliest[rows]).argmax()]
        loads = data.load[rows][np.isfinite(data.load[rows])]
        kind, ratio = found.kinds[mode], float(np.median(loads)) if len(loads) else 1.0
        fits = novel[rows].mean() < 0.5
        if kind == "nominal" and abs(ratio - 1) > _CLEAR_LOAD_CHANGE:
            kind, fits = "high_load" if ratio > 1 else "low_load", False
        readings.append(
            _Reading(index, answer.mode, mode if fits else None, kind, ratio, len(rows))
        )
    return _Wheel(found, data, said, beliefs, readings)


def _commonest(votes: Sequence[tuple[str, int]]) -> str:
    """A brief answer counts for less: questions seek out false alarms, which are brief."""
    tally: dict[str, tuple[int, int]] = {}
    for choice, rows in votes:
        weight, total = tally.get(choice, (0, 0))
        tally[choice] = weight + min(rows, _FULL_VOTE) ** 2, total + rows
    return max(tally, key=tally.__getitem__)


def _votes(wheels: Sequence[_Wheel]) -> dict[str, list[tuple[str, int]]]:
    """By `name_key`: the kind and the rows of each answer."""
    votes: dict[str, list[tuple[str, int]]] = {}
    for reading in (reading for wheel in wheels for reading in wheel.readings):
        votes.setdefault(name_key(reading.name), []).append((reading.kind, reading.rows))
    return votes


def _kinds_of_names(wheels: Sequence[_Wheel]) -> dict[str, str]:
    """A name has one kind on the whole rover. The keys are `name_key`s."""
    return (
        {name: _commonest(each) for name, each in _votes(wheels).items()}
        | {name_key(mode): kind for wheel in wheels for mode, kind in wheel.found.kinds.items()}
        | {name_key(kind): kind for kind in KINDS}
    )


def _claims(wheel: _Wheel, kinds: Mapping[str, str]) -> dict[str, str]:
    """New names for this wheel's unnamed modes, from the answers about it."""
    modes, claims = wheel.found.model.modes, {}
    for mode, kind in wheel.found.kinds.items():
        here = [r for r in wheel.readings if r.mode == mode and kinds[name_key(r.name)] == kind]
        new = [r for r in here if not meanings(r.name, (*modes, *KINDS), {})]
        # "Sticking" is a sort of high load, but what is set beside "nominal" is not nominal.
        spoken = any(name_key(r.name) == kind for r in wheel.readings)
        if mode == kind and kind not in FAULT_KINDS and spoken:
            claims[mode] = mode
        elif mode in (kind, UNKNOWN) and new:
            claims[mode] = _commonest([(r.name, r.rows) for r in new])
    return claims


def _usual_names(wheels: Sequence[_Wheel], claims: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Each kind's name on the wheels whose own answers give it none."""
    votes: dict[str, Counter[str]] = {kind: Counter() for kind in KINDS}
    for wheel, own in zip(wheels, claims, strict=True):
        kinds = wheel.found.kinds
        for mode, kind in kinds.items():
            if mode in own or (mode != UNKNOWN and kind not in kinds):
                votes[kind][own.get(mode, mode)] += 1
    return {kind: each.most_common(1)[0][0] for kind, each in votes.items() if each}


def _refitted(
    wheel: _Wheel, names: Mapping[str, str], name_kinds: Mapping[str, str], drivetrain: Drivetrain
) -> WheelFit:
    found, stride = wheel.found, wheel.data.chosen.stride
    free = {mode: name for mode, name in names.items() if name not in found.model.modes}
    renamed = tuple(free.get(mode, mode) for mode in found.model.regime_modes)
    model, period = replace(found.fit.model, regime_modes=renamed), stride * drivetrain.period
    kinds = {mode: name_kinds[name_key(mode)] for mode in model.modes}
    if not wheel.readings:
        return found._replace(model=replace(found.model, regime_modes=renamed), kinds=kinds)

    sound = [r for r in wheel.readings if r.bears_out(name_kinds[name_key(r.name)])]
    for name in dict.fromkeys(reading.name for reading in wheel.readings):
        kind = name_kinds[name_key(name)]
        own = [r for r in sound if r.name == name]
        meant = meanings(name, model.modes, kinds)
        if not meant or (own and all(r.mode is None for r in own) and kind in ROLLING_KINDS):
            mode = meant[0] if meant else names.get(kind, kind) if _is_kind(name) else name
            ratio = float(np.median([r.ratio for r in own])) if own else None
            model = _with_regime(model, mode, kind, ratio, drivetrain, period)
            kinds[mode] = kind
    answers = [wheel.said.answers[reading.answer] for reading in sound]
    said = answered(answers, None, len(found.data), wheel.said.error)
    model = _handed_over(model, kinds, wheel, said)
    kinds = {mode: name_kinds.get(name_key(mode), "stalled") for mode in model.modes}
    moving = found.data.given(motion_evidence(wheel.data.motions, kinds, period))
    data = said.given(moving, model.modes, kinds)
    fit = fit_near(model, data, kinds, drivetrain)
    return found._replace(model=at_rate(fit.model, 1 / stride), kinds=kinds, fit=fit, data=data)


def _is_kind(name: str) -> bool:
    return bool(meanings(name, KINDS, {}))


def _with_regime(
    model: Automaton,
    mode: str,
    kind: str,
    ratio: float | None,
    drivetrain: Drivetrain,
    period: float,
) -> Automaton:
    """A stall takes over the regime that was kept for one. Other kinds get a new regime."""
    if kind == "stalled" and UNKNOWN in model.modes:
        modes = tuple(mode if each == UNKNOWN else each for each in model.regime_modes)
        return replace(model, regime_modes=modes)
    check_sizes(regimes=model.regimes + 1)
    _, usual, ground = next(template for template in TEMPLATES if template[0] == kind)
    fresh = template_model(drivetrain, period, [(kind, usual if ratio is None else ratio, ground)])
    grown = model.select([*range(model.regimes), 0])
    grown.D[-1], grown.R[-1] = fresh.D[0], fresh.R[0]
    # It is entered as rarely as the rarest regime, and lasts as long as the first.
    moves = np.pad(model.transitions, ((0, 0), (0, 1), (0, 1)))
    moves[:, :-1, -1] = model.transitions.min(axis=-1)
    moves[:, -1, :-1] = (1 - model.transitions[:, :1, 0]) / model.regimes
    moves[:, -1, -1] = model.transitions[:, 0, 0]
    first = np.append(model.initial_probability, model.initial_probability.min())
    return replace(
        grown,
        regime_modes=(*model.regime_modes, mode),
        transitions=moves / moves.sum(axis=-1, keepdims=True),
        initial_probability=first / first.sum(),
    )


def _handed_over(
    model: Automaton, kinds: Mapping[str, str], wheel: _Wheel, said: Answered
) -> Automaton:
    """A fault that the operator calls something else wherever it was found is no such fault."""
    assert wheel.beliefs is not None
    likeliest, modes = wheel.beliefs.regime_probabilities.argmax(axis=1), list(model.regime_modes)
    kept, shown = list(range(model.regimes)), _shown(wheel.data)
    for regime in np.unique(likeliest[shown]).tolist():
        codes, mode = said.codes[shown & (likeliest == regime)], modes[regime]
        counts = np.bincount(codes[codes >= 0], minlength=len(said.names))
        counts[[mode in meanings(name, model.modes, kinds) for name in said.names]] = 0
        needed = any(meanings(n, model.modes, kinds) == [mode] for n in wheel.said.names)
        last = sum(modes[each] == mode for each in kept) == 1
        if kinds[mode] not in FAULT_KINDS or (needed and last):
            continue
        if counts.sum() >= _OVERRULED * len(codes):
            heir = meanings(said.names[counts.argmax()], model.modes, kinds)[0]
            if kinds[mode] == "stalled":
                modes[regime] = UNKNOWN
            elif kinds[heir] in ROLLING_KINDS:
                modes[regime] = heir
            else:
                kept.remove(regime)
    return replace(model, regime_modes=tuple(modes)).select(kept)
