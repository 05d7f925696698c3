"""The search over switching regressions: split a regime, drop a regime, change the lags."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.inference.passes import smooth_modes
from hybrid_model_learning.learning.effort import Effort
from hybrid_model_learning.learning.em import Fit, fit_em
from hybrid_model_learning.learning.evidence import (
    moments,
    regression_evidence,
    usage,
    without_weakest,
)
from hybrid_model_learning.learning.grouping import group_regimes
from hybrid_model_learning.learning.lags import LEAST_LAG_GAIN, Lags, lowest_good_order
from hybrid_model_learning.learning.problem import Problem
from hybrid_model_learning.learning.splits import (
    Split,
    best_split,
    promise,
    with_open_tail,
    with_split,
)
from hybrid_model_learning.model.automaton import Automaton, automaton
from hybrid_model_learning.model.series import Series

MOST_REGIMES = 16
_LEAST_EVIDENCE = 5.0
_LEAST_REFINEMENT, _LEAST_MODE_GAIN, HOPELESS_LOSS = 0.02, 0.4, 0.15  # nats a sample
_LEAN_ORDER, _SAMPLES_PER_PARAMETER = 4, 40
_ITERATIONS, _TOLERANCE = 25, 3e-4
_TRIALS, _MOST_FAILURES = 2, 2
_LEAST_RIVAL = 0.25  # of the best split's promise, for another to be tried beside it
_LEAST_TO_SPLIT = 16


class Regression(NamedTuple):
    fit: Fit
    order: int  # how many lags it reads
    evidence: float
    groups: Ints  # each regime's mode

    @property
    def regimes(self) -> int:
        return len(self.groups)

    @property
    def modes(self) -> int:
        return int(self.groups.max()) + 1


class Growth:
    """All orders are fitted to the same samples, so that their evidence compares."""

    def __init__(self, problem: Problem, lags: Lags, modes: int | None, effort: Effort) -> None:
        self.problem, self.lags, self.modes, self.effort = problem, lags, modes, effort
        self._data = {lags.most: problem.series(lags.features(lags.most))}
        self._splits: dict[int, Split] = {}
        self._stale: set[int] = set()  # regimes whose split was found under an earlier model
        self.losses: dict[int, float] = {}  # by how much each number of modes lost to the next
        # Long lags can mimic switching, and make each new regime too dear for short data.
        regressors = len(problem) / (_SAMPLES_PER_PARAMETER * len(problem.outputs))
        affordable = sum(
            lags.regressors(order) <= regressors for order in range(2, _LEAN_ORDER + 1)
        )
        self._lean_order = min(1 + affordable, lags.most)

    def data(self, order: int) -> Series:
        if order not in self._data:
            wide, kept = self._data[self.lags.most], self.lags.regressors(order)
            table = np.hstack([wide.table[:, :kept], wide.table[:, wide.input_count :]])
            self._data[order] = Series(table, kept, wide.fresh)
        return self._data[order]

    def one_regime(self) -> Regression:
        outputs, inputs = self.problem.outputs, tuple(self.lags.features(self._lean_order))
        # Misfit adds up over channels, and the price of a switch does not. At full weight, many
        # channels would split into the phases of each movement and not into lasting modes.
        weight = 2 / max(len(outputs) - 2, 2)
        R = np.eye(len(outputs))
        start = automaton(R=R, outputs=outputs, inputs=inputs, sample_weight=weight)
        first = self.fitted(with_open_tail(start), self._lean_order)
        return self.with_best_order(first, self._lean_order)

    def taken_from(self, other: Regression) -> Regression:
        """Another search's regimes, with the lags that suit them here, and none needless."""
        wide = self.fitted(self._reordered(other.fit.model, self._lean_order), self._lean_order)
        return self.with_best_order(self._pruned(wide), self._lean_order)

    def fitted(self, model: Automaton, order: int) -> Regression:
        data, floors = self.data(order), self.problem.floors
        fit = fit_em(model, data, floors=floors, iterations=_ITERATIONS, tolerance=_TOLERANCE)
        evidence = regression_evidence(fit, len(data))
        return Regression(fit, order, evidence, group_regimes(fit, order))

    def grown(self, best: Regression, *, refine: bool, most: int = MOST_REGIMES) -> Regression:
        """Splits for as long as that finds new modes or, if `refine`, fits clearly better."""
        failures = 0
        while (forced := best.regimes < (self.modes or 1)) or (
            self.modes != 1
            and best.regimes < most
            and failures < _MOST_FAILURES
            and not self.effort.spent()
        ):
            self._find_splits(best)
            chosen = self._promising(refine, forced)
            if not chosen and self._stale:
                self._splits = {k: s for k, s in self._splits.items() if k not in self._stale}
                self._stale = set()
                continue
            if not chosen and not forced:
                break
            better = self._split(best, chosen, forced)
            if better is None:
                failures += 1
                continue
            if better.modes > best.modes:
                self.losses[best.modes] = (better.evidence - best.evidence) / len(self.problem)
            best = self.with_best_order(better, max(self._lean_order, better.order))
            self.effort.say(f"switching regression: {best.modes} modes, {best.regimes} regimes")
        return self._pruned(best)

    def prospects(self) -> float:
        """What the splits not taken promise all together, in nats a sample."""
        return sum(max(split.gain, 0) for split in self._splits.values()) / len(self.problem)

    def _promising(self, refine: bool, forced: bool) -> list[int]:
        least = _LEAST_REFINEMENT * len(self.problem) / 2 if refine else np.inf
        ranked = sorted(self._splits.items(), key=lambda item: promise(item[1]), reverse=True)
        worthy = [k for k, split in ranked if forced or split.new_mode or split.gain > least]
        rival = _LEAST_RIVAL * self._splits[worthy[0]].gain if worthy else 0.0
        return [*worthy[:1], *(k for k in worthy[1:_TRIALS] if self._splits[k].gain > rival)]

    def _split(self, current: Regression, chosen: list[int], forced: bool) -> Regression | None:
        """Tries each chosen regime's split on all the samples, and takes the best if it gains."""
        model = current.fit.model
        if not chosen:  # Too few samples to split: the extra mode starts as a copy.
            return self.fitted(model.select([*range(model.regimes), 0]), current.order)
        starts = [with_split(model, regime, self._splits[regime].pair) for regime in chosen]
        trials = self.effort.map(lambda start: self.fitted(start, current.order), starts)
        ranks = [(self._gains(trial, current), trial.evidence) for trial in trials]
        for regime, (gains, _) in zip(chosen, ranks, strict=True):
            if not gains:
                self._splits[regime] = self._splits[regime]._replace(new_mode=False, gain=0.0)
                self._stale.discard(regime)
        best = ranks.index(max(ranks))
        if not (ranks[best][0] or forced):
            return None
        del self._splits[chosen[best]]
        self._stale = {regime for regime, split in self._splits.items() if split.gain}
        return trials[best]

    def _find_splits(self, current: Regression) -> None:
        model, data, floors = current.fit.model, self.data(current.order), self.problem.floors
        wanted = [regime for regime in range(model.regimes) if regime not in self._splits]
        if not wanted:
            return
        owners = smooth_modes(model, data).regime_probabilities.argmax(axis=1)
        for regime in wanted:
            own = np.flatnonzero((owners == regime) & data.measured)
            if len(own) >= _LEAST_TO_SPLIT:
                alone, samples = model.select([regime]), data.take(own)
                self._splits[regime] = best_split(
                    alone, samples, current.order, floors, self.effort
                )

    def _gains(self, larger: Regression, smaller: Regression) -> bool:
        """A refinement must help the whole log. A new mode need only help its own samples."""
        gain = larger.evidence - smaller.evidence
        if gain < _LEAST_EVIDENCE or larger.modes > (self.modes or MOST_REGIMES):
            return False
        least = _LEAST_REFINEMENT * len(self.problem)
        if larger.modes > smaller.modes:
            least = min(least, _LEAST_MODE_GAIN * usage(larger.fit).min())
        return bool(gain > least)

    def _pruned(self, best: Regression) -> Regression:
        """Later splits can leave an earlier regime with nothing of its own to explain."""
        while best.regimes > max(self.modes or 1, 2) and not self.effort.spent():
            data = self.data(best.order)
            log_likelihood, start = without_weakest(best.fit.model, data)
            if best.fit.log_likelihood - log_likelihood / len(data) > HOPELESS_LOSS:
                break
            trial = self.fitted(start, best.order)
            if self._gains(best, trial):
                break
            best, self._splits, self._stale = trial, {}, set()
        return best

    def with_best_order(self, current: Regression, most: int) -> Regression:
        """The fewest lags that do nearly as well as any up to `most`."""
        model, order = current.fit.model, lowest_good_order(self.order_scores(current, most))
        if order == current.order:
            return current
        trial = self.fitted(self._reordered(model, order), order)
        allowance = LEAST_LAG_GAIN * len(self.problem) * (order < current.order)
        if trial.evidence + allowance < current.evidence:
            return current
        self._splits = {
            regime: split._replace(pair=self._reordered(split.pair, order))
            for regime, split in self._splits.items()
        }
        return trial

    def order_scores(self, current: Regression, most: int) -> Floats:
        floors, widened = self.problem.floors, self._reordered(current.fit.model, most)
        wide = fit_em(widened, self.data(most), floors=floors, iterations=0)
        return self.lags.order_scores(moments(wide).observation, most, floors)

    def _reordered(self, model: Automaton, order: int) -> Automaton:
        inputs = tuple(self.lags.features(order))
        D = np.zeros((*model.D.shape[:2], len(inputs)))
        D[..., : model.D.shape[2]] = model.D[..., : len(inputs)]
        return replace(model, D=D, B=D[:, :0], inputs=inputs)
