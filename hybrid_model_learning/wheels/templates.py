"""The regimes that a wheel's fit starts from, and the prior that keeps sparse ones sensible."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.inference.layout import moments_of, no_moments, pack, parameters_of
from hybrid_model_learning.inference.passes import expected_moments, labels_for
from hybrid_model_learning.learning.constraints import Frozen
from hybrid_model_learning.learning.em import Fit, climb
from hybrid_model_learning.model.automaton import UNKNOWN, Automaton, automaton, normalised
from hybrid_model_learning.model.series import Series
from hybrid_model_learning.wheels.balance import COMMAND, DIRECTION, INPUTS, ONE
from hybrid_model_learning.wheels.drivetrain import Drivetrain
from hybrid_model_learning.wheels.kinds import ROLLING_KINDS

# Each template's kind, its load over nominal, and its share of the ground's loads.
TEMPLATES = (
    ("nominal", 1.0, 1.0),
    ("idle", 0.0, 0.0),
    ("high_load", 1.9, 1.0),
    ("high_load", 3.0, 1.0),
    ("low_load", 0.4, 0.3),
    ("stalled", 0.0, 0.0),
)
_STRENGTH_SPREAD = 0.22  # of a high load's excess
_TAIL_DOF = 4.0
# × the rolling current. Small deviations last for seconds, and would else add up to a fault.
_LEAST_NOISE = 0.18
_PRIOR_SAMPLES, _SHAPE_WEIGHT = 3.0, 5.0
_USUAL_DWELL, _FAULT_DWELL, _TIME_BETWEEN_FAULTS = 10.0, 3.0, 100.0  # seconds
_TIME_BETWEEN_STALLS = 1000.0


def template_model(
    drivetrain: Drivetrain, period: float, templates: Sequence[tuple[str, float, float]] = TEMPLATES
) -> Automaton:
    """A regime for each template, for rows `period` apart."""
    usual = drivetrain.rolling_current
    noise = usual * max(1.5 * drivetrain.roughness, 1.2 * _LEAST_NOISE)
    D, R = np.zeros((len(templates), 1, len(INPUTS))), np.empty((len(templates), 1, 1))
    for regime, (kind, ratio, ground) in enumerate(templates):
        if kind in ROLLING_KINDS:
            friction = drivetrain.friction + (ratio - 1) * usual
            inertia = drivetrain.inertia * ground
            D[regime, 0, :COMMAND] = friction, drivetrain.viscous, inertia, ground, ground
            R[regime] = noise**2
        else:  # Friction holds a still wheel at any current, so these are broad.
            R[regime] = (drivetrain.hard_current / 2) ** 2
            D[regime, 0, DIRECTION] = drivetrain.hard_current * (kind == "stalled")
    kinds = [kind for kind, _, _ in templates]
    ordinary = np.isin(kinds, ("nominal", "idle"))
    leaving = np.where(ordinary, 1 / _USUAL_DWELL, 1 / _FAULT_DWELL)[:, None]
    rates = np.where(ordinary, leaving, 1 / _TIME_BETWEEN_FAULTS) * min(period, 0.5)
    np.fill_diagonal(rates, 0.0)
    return automaton(
        D=D,
        R=R,
        transitions=rates + np.diag(1 - rates.sum(axis=1)),
        initial_probability=normalised(np.where(ordinary, 1.0, 0.02)),
        regime_modes=kinds,
        outputs=["current"],
        inputs=INPUTS,
        tail_dof=_TAIL_DOF,
    )


def at_rate(model: Automaton, factor: float) -> Automaton:
    """The same switching rates and weight of evidence, for rows `factor` times as far apart."""
    stay = np.eye(model.regimes)
    moves = model.transitions * (1 - stay) * factor
    moves /= np.maximum(moves.sum(axis=-1, keepdims=True) / 0.9, 1.0)
    transitions = moves + stay * (1 - moves.sum(axis=-1, keepdims=True))
    return replace(
        model, transitions=transitions, sample_weight=min(model.sample_weight * factor, 1.0)
    )


def with_rare_unknown(model: Automaton, period: float) -> Automaton:
    """A stall that was never seen is taken to be rare, and to last."""
    unseen = np.array(model.regime_modes) == UNKNOWN
    transitions = normalised(model.transitions * ~unseen)
    transitions[:, unseen] = min(period / _FAULT_DWELL, 0.5) * model.initial_probability * ~unseen
    transitions[:, :, unseen] = np.where(unseen, 1.0, period / _TIME_BETWEEN_STALLS)[:, None]
    return replace(model, transitions=normalised(transitions))


def with_broad_faults(
    model: Automaton, kinds: Mapping[str, str], drivetrain: Drivetrain
) -> Automaton:
    """A fault's next episode may be much stronger or weaker, and is then still that fault."""
    kind = np.array([kinds[mode] for mode in model.regime_modes])
    level, excess = model.D[:, 0, DIRECTION], drivetrain.excess(model.D)
    least = np.select([kind == "stalled", kind == "high_load"], [level, _STRENGTH_SPREAD * excess])
    return replace(model, R=np.maximum(model.R, least[:, None, None] ** 2))


def frozen_entries(model: Automaton, kinds: Mapping[str, str]) -> Frozen:
    """A wheel has a true zero, and its command drives no term. Still regimes learn little."""
    kind = np.array([kinds[mode] for mode in model.regime_modes])
    still = ~np.isin(kind, ROLLING_KINDS)
    D = np.broadcast_to(still[:, None, None], model.D.shape).copy()
    unseen = np.array(model.regime_modes) == UNKNOWN  # Else it would learn to take brief stops.
    D[kind == "stalled", 0, DIRECTION], D[..., COMMAND] = False, True
    return {
        "D": D,
        "d": True,
        "transitions": unseen[:, None] | unseen,
        "R": still[:, None, None],
        "initial_probability": True,
        "tail_dof": True,
    }


def noise_floor(drivetrain: Drivetrain) -> Floats:
    return np.array(
        [(max(_LEAST_NOISE, drivetrain.roughness / 2) * drivetrain.rolling_current) ** 2]
    )


def fit_near(
    model: Automaton, data: Series, kinds: Mapping[str, str], drivetrain: Drivetrain
) -> Fit:
    """EM, with a few imagined samples that obey `model`.

    A fault that was seen at one speed only then keeps its other coefficients.
    """
    flat, labels = pack(model), labels_for(model, data)
    rolling = data.table[data.table[:, DIRECTION] != 0, : ONE + 1]
    spread = rolling.T @ rolling / max(len(rolling), 1)
    top, usual = drivetrain.top_speed, drivetrain.rolling_current
    spread += 0.03 * np.diag(np.square([1, top / 2, top / 2, usual, usual, 0, 0]))
    # The level of the load is free to move. How it varies with the motion is held more firmly.
    shape = spread - np.outer(spread[DIRECTION], spread[DIRECTION]) / spread[DIRECTION, DIRECTION]
    spread[:ONE, :ONE] += _SHAPE_WEIGHT * shape[:ONE, :ONE]
    start = parameters_of(flat)
    lift = np.concatenate(
        [np.broadcast_to(np.eye(ONE + 1), (model.regimes, ONE + 1, ONE + 1)), start.observation],
        axis=2,
    )
    imagined = lift.transpose(0, 2, 1) @ spread @ lift
    imagined[:, -1, -1] += start.R[:, 0, 0]
    prior = no_moments(flat)
    moments_of(prior, flat).observation[:] = _PRIOR_SAMPLES * imagined

    def e_step(flat: Floats) -> tuple[float, Floats]:
        log_likelihood, sums = expected_moments(flat, data, labels)
        now = parameters_of(flat)
        shift, R = (now.observation - start.observation)[..., 0], now.R[:, 0, 0]
        squares = ((shift @ spread) * shift).sum(axis=1) + start.R[:, 0, 0]
        penalty = 0.5 * _PRIOR_SAMPLES * (np.log(R / start.R[:, 0, 0]) + squares / R - 1).sum()
        return log_likelihood - model.sample_weight * penalty, sums + prior

    frozen, floor = frozen_entries(model, kinds), noise_floor(drivetrain)
    return climb(model, e_step, len(data), floor, frozen=frozen, tolerance=3e-4, accelerate=False)
