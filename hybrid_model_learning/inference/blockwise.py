"""A switching regression's beliefs about a log that is too long to hold as one series."""

import numpy as np

from hybrid_model_learning.inference.layout import no_moments, pack
from hybrid_model_learning.inference.passes import Posterior, labels_for
from hybrid_model_learning.inference.regression import regression_backward, regression_filter
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.series import Series


class Blockwise:
    """Filtering is exact. Smoothing sees all of the past, and as far ahead as each block goes."""

    def __init__(self, model: Automaton, *, causal: bool) -> None:
        self._model, self._flat, self._causal = model, pack(model), causal
        self._last = model.initial_probability

    def beliefs(self, data: Series, own: slice) -> Posterior:
        """About `data[own]`. After the first block, the row before those ends the previous one."""
        model, labels = self._model, labels_for(self._model, data)
        probabilities, misfit = np.empty((len(data), model.regimes)), np.empty(len(data))
        results = probabilities, np.empty((model.regimes, 0)), misfit

        def forward(start: int, stop: int) -> float:
            samples = data.table[:stop], data.fresh[:stop]
            return regression_filter(self._flat, *samples, *labels, start, *results)

        probabilities[0] = self._last
        log_likelihood = forward(own.start, own.stop)
        self._last = probabilities[own.stop - 1].copy()
        if not self._causal:
            forward(own.stop, len(data))
            sums = no_moments(self._flat)
            regression_backward(self._flat, data.table, data.fresh, probabilities, sums)
        regimes, states = probabilities[own], probabilities[own, :0]
        return Posterior(
            model.by_mode(regimes), regimes, states, None, misfit[own], log_likelihood, self._causal
        )
