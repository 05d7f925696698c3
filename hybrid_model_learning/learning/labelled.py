"""Learning a system whose modes are known here and there, or throughout."""

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.passes import smooth_modes
from hybrid_model_learning.learning.constraints import Constraints
from hybrid_model_learning.learning.em import Fit, fit_em, noise_floors
from hybrid_model_learning.learning.labelled_regimes import fit_with_prior, obedient_samples
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.series import Series
from hybrid_model_learning.queries.answers import Answered, meanings
from hybrid_model_learning.queries.claims import claim_modes, is_unnamed

_MANY_REGIMES = 1.5  # a mode, on average


def fit_answered(
    model: Automaton,
    data: Series,
    said: Answered,
    *,
    modes: int | None,
    settled: bool,
    constraints: Constraints | None = None,
) -> Fit:
    """EM from `model`, once the names have claimed its modes. See `claim_modes` for `settled`."""
    if not said.names:
        return _refit(model, data, settled, constraints)
    check_room(said, modes)
    beliefs = smooth_modes(model, data).probabilities
    model = claim_modes(model, beliefs, said, settled=settled, merge=modes is None)
    if is_complete(said, data) and not settled:
        named = {mode for name in said.names for mode in meanings(name, model.modes, {})}
        model = model.select([r for r, mode in enumerate(model.regime_modes) if mode in named])
    return _refit(model, said.given(data, model.modes, {}), settled, constraints)


def _refit(model: Automaton, data: Series, settled: bool, constraints: Constraints | None) -> Fit:
    """Plain EM would undo what keeps classes of many regimes general, and apart."""
    named = settled and not any(is_unnamed(mode, {}) for mode in model.modes)
    many = model.regimes >= _MANY_REGIMES * len(model.modes)
    if named and many and not (constraints or model.states):
        prior, floors = obedient_samples(model, data), noise_floors(data)
        return fit_with_prior(model, data, prior, floors, switching=bool(model.guards))
    return fit_em(model, data, constraints=constraints)


def check_room(said: Answered, modes: int | None) -> None:
    if modes is not None and len(said.names) > modes:
        raise InputError(
            f"the labels name {len(said.names)} modes ({', '.join(said.names[:12])}),"
            f" but the number of modes is set to {modes}"
        )


def is_complete(said: Answered, data: Series) -> bool:
    return bool((said.codes[data.measured] >= 0).all())
