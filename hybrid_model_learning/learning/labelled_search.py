"""Learning a system from scratch, with as many labels as there are."""

from collections.abc import Mapping
from typing import Any

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.learning.labelled import check_room, fit_answered
from hybrid_model_learning.learning.systems import SystemFit, learn_system
from hybrid_model_learning.model.features import feature_series
from hybrid_model_learning.queries.answers import Answered


def learn_labelled(
    said: Answered,
    signals: Mapping[str, Floats],
    bounds: Ints,
    outputs: tuple[str, ...],
    inputs: tuple[str, ...],
    *,
    modes: int | None = None,
    **options: Any,
) -> SystemFit:
    """As `learn_system`, whose `options` it takes."""
    check_room(said, modes)
    found = learn_system(signals, bounds, outputs, inputs, modes=modes, **options)
    if not said.names:
        return found
    if len(found.model.modes) < len(said.names):
        found = learn_system(signals, bounds, outputs, inputs, modes=len(said.names), **options)
    data = feature_series(signals, outputs, found.features, bounds)
    fit = fit_answered(found.model, data, said, modes=modes, settled=False)
    return found._replace(
        model=fit.model,
        log_likelihood=fit.log_likelihood,
        trace=fit.trace,
        stop_reason=fit.stop_reason,
    )
