"""Named classes of several regimes each, with the form that does best on held-out labels."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.learning.em import noise_floors
from hybrid_model_learning.learning.labelled_regimes import grown_regimes, imagined_samples
from hybrid_model_learning.learning.labelled_trials import Fold, balanced, credit, thinned
from hybrid_model_learning.learning.units import Unit, in_units, unit_of
from hybrid_model_learning.model.automaton import LIMITS, Automaton, automaton, normalised
from hybrid_model_learning.model.features import Feature, feature_series
from hybrid_model_learning.model.series import Series
from hybrid_model_learning.queries.answers import Answered
from hybrid_model_learning.threads import in_parallel

_LAGS = (0, 1, 2, 4, 8)
_MOST_DOUBLINGS = 4
_WEIGHTS = (0.5, 0.25, 0.12)
_MARGIN = 0.005  # of held-out accuracy, which a more intricate form must gain
_PATIENCE = 2  # forms in a row that gain nothing
_FINAL_ROWS = 50_000  # the most for one class
# Switches imagined where the labels show none. It then takes a long stretch to make one.
_UNHEARD_OF = 1e-5


class Form(NamedTuple):
    lags: int = 0
    rectified: bool = False  # with the sign and magnitude of each input that changes sign
    doublings: int = 0  # of each class's regimes
    weight: float = 1.0

    def __str__(self) -> str:
        rectified = ", signs and magnitudes" * self.rectified
        weight = f", samples weighted {self.weight:g}" * (self.weight < 1)
        return f"lags to {self.lags}{rectified}, up to {2**self.doublings} regimes a mode{weight}"


class _Table(NamedTuple):
    """The samples of one form, standardised."""

    features: dict[str, Feature]
    units: dict[str, Unit]
    data: Series
    prior: Floats
    floors: Floats


@dataclass(frozen=True)
class Classes:
    signals: Mapping[str, Floats]
    bounds: Ints
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    said: Answered

    def search(
        self, folds: Sequence[Fold], deadline: float, progress: Callable[[str], None]
    ) -> tuple[Form, dict[Form, float]]:
        """The best form, and the held-out accuracy of each that was tried."""
        scores: dict[Form, float] = {}
        best: tuple[Form, _Table, list[Automaton]] | None = None

        def improves(form: Form, table: _Table, models: list[Automaton]) -> bool:
            nonlocal best
            weighted = [replace(model, sample_weight=form.weight) for model in models]
            scores[form] = balanced(
                in_parallel(lambda m, f: credit(m, table.data, self.said, f.test), weighted, folds)
            )
            if best and scores[form] < scores[best[0]] + _MARGIN:
                return False
            best = form, table, models
            return True

        def tries(form: Form) -> bool:
            progress(f"trying lags to {form.lags}" + ", signs and magnitudes" * form.rectified)
            table, gained, own = self._table(form), False, []
            growing = [self._grown(table, fold.training) for fold in folds]
            for doublings in range(self._most_doublings() + 1):
                grown = form._replace(doublings=doublings)
                gained |= improves(grown, table, in_parallel(next, growing))
                own.append(scores[grown])
                stalled = (
                    own[:-_PATIENCE] and max(own[-_PATIENCE:]) < max(own[:-_PATIENCE]) + _MARGIN
                )
                if stalled or own[-1] > 1 - _MARGIN or time.monotonic() > deadline:
                    break
            return gained

        def worth(form: Form) -> bool:
            hopeless = max(scores.values()) > 1 - _MARGIN or time.monotonic() > deadline
            return not hopeless and len(self._features(form)) <= LIMITS["inputs"]

        idle = 0
        for form in map(Form, _LAGS):
            if idle < _PATIENCE and (not scores or worth(form)):
                idle = 0 if tries(form) else idle + 1
        assert best
        plain = Form(best[0].lags)
        if worth(form := plain._replace(rectified=True)) and self._signed():
            tries(form)
        form, table, models = best
        for weight in _WEIGHTS:
            if not improves(form._replace(weight=weight), table, models):
                break
        return best[0], scores

    def fit(self, form: Form) -> tuple[Automaton, dict[str, Feature]]:
        """On all the labelled samples, and in the signals' own units."""
        table, codes = self._table(form), self.said.codes
        rows = [thinned(np.flatnonzero(codes == c), _FINAL_ROWS) for c in range(codes.max() + 1)]
        model = next(islice(self._grown(table, rows), form.doublings, None))
        model = replace(
            model, outputs=self.outputs, inputs=tuple(table.features), sample_weight=form.weight
        )
        columns = {name: Feature(name) for name in table.features}
        return in_units(model, columns, table.units), table.features

    def _most_doublings(self) -> int:
        return min(_MOST_DOUBLINGS, int(np.log2(LIMITS["regimes"] / len(self.said.names))))

    def _signed(self) -> list[str]:
        return [
            s for s in self.inputs if np.nanmin(self.signals[s]) < 0 < np.nanmax(self.signals[s])
        ]

    def _features(self, form: Form) -> dict[str, Feature]:
        features = {name: Feature(name) for name in self.inputs}
        for lag in range(1, form.lags + 1):
            features |= {f"{s}[-{lag}]": Feature(s, lag) for s in (*self.outputs, *self.inputs)}
        for name in self._signed() if form.rectified else ():
            features[f"sign({name})"] = Feature(name, 0, "sign")
            features[f"|{name}|"] = Feature(name, 0, "magnitude")
        return features

    def _table(self, form: Form) -> _Table:
        features = self._features(form)
        data = feature_series(self.signals, self.outputs, features, self.bounds)
        units = {}
        for names, columns in ((features, data.inputs), (self.outputs, data.outputs)):
            for name, column in zip(names, columns.T, strict=True):
                units[name] = unit_of(column)
                column[:] = units[name].standard(column)
        return _Table(features, units, data, imagined_samples(data), noise_floors(data))

    def _grown(self, table: _Table, rows: Sequence[Ints]) -> Iterator[Automaton]:
        """The whole model, with each class's regimes doubled at each step."""
        switches = _switch_rates(self.said.codes, self.bounds)
        each = [grown_regimes(table.data.take(own), table.prior, table.floors) for own in rows]
        for parts in zip(*each, strict=False):
            owner = np.repeat(np.arange(len(parts)), [part.regimes for part in parts])
            D, d, R, use = (
                np.concatenate([getattr(part, name) for part in parts])
                for name in ("D", "d", "R", "initial_probability")
            )
            within = block_diag(*(part.transitions[0] for part in parts))
            landing = np.where(owner[:, None] == owner, within, use)
            yield automaton(
                D=D,
                d=d,
                R=R,
                transitions=switches[owner][:, owner] * landing,
                initial_probability=use / len(parts),
                regime_modes=[self.said.names[c] for c in owner],
                tail_dof=parts[0].tail_dof,
            )


def _switch_rates(codes: Ints, bounds: Ints) -> Floats:
    """From each labelled sample to the next in its sequence."""
    rows, count = np.flatnonzero(codes >= 0), codes.max() + 1
    together = np.diff(bounds.searchsorted(rows, "right")) == 0
    pairs = (codes[rows[:-1]] * count + codes[rows[1:]])[together]
    seen = np.bincount(pairs, minlength=count**2).reshape(count, count)
    imagined = 1.0 if seen.sum() > seen.trace() else _UNHEARD_OF
    return normalised(seen + imagined / count)
