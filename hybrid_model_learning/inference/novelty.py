"""When the mode is `unknown`: after a lasting misfit to every mode, and never after one spike."""

import math
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats
from hybrid_model_learning.compiled import lean_kernel, step

_USUAL_SHARE = 0.999
_MARGIN = 1.3


class Novelty(NamedTuple):
    """Unknown starts once `samples` more misfits lie above `misfit` than below it."""

    misfit: float = 9.0  # squared normalised innovation per channel
    samples: int = 10

    def above(self, usual: Floats) -> "Novelty":
        """Raises the limit over what the misfits of the training data sustain."""
        measured = usual[~np.isnan(usual)]
        width = 2 * self.samples
        stretches = measured[: len(measured) // width * width].reshape(-1, width)
        if not len(stretches):
            return self
        sustained = np.quantile(np.median(stretches, axis=1), _USUAL_SHARE, method="lower")
        return self._replace(misfit=max(self.misfit, _MARGIN * float(sustained)))


@step
def count_misfit(
    count: float, unknown: bool, misfit: float, limit: float, samples: float
) -> tuple[float, bool]:
    if not math.isnan(misfit):
        count = min(count + 1, samples) if misfit > limit else max(count - 1, 0.0)
    return count, count == samples or (unknown and count > 0)


@lean_kernel
def _mark(
    misfit: Floats, fresh: Bools, limit: float, samples: float, causal: bool, marks: Bools
) -> None:
    count, unknown, settled = 0.0, False, 0
    for k in range(len(misfit)):
        if fresh[k]:
            count, unknown, settled = 0.0, False, k
        count, unknown = count_misfit(count, unknown, misfit[k], limit, samples)
        marks[k] = unknown
        if count == 0 or count == samples:
            # With hindsight, a change dates from where the count began to move.
            for earlier in range(k if causal else settled, k):
                marks[earlier] = unknown
            settled = k + 1


def unknown_samples(misfit: Floats, fresh: Bools, rule: Novelty, *, causal: bool) -> Bools:
    marks = np.empty(len(misfit), dtype=bool)
    _mark(misfit, fresh, float(rule.misfit), float(rule.samples), causal, marks)
    return marks
