"""The kernels' speed and accuracy beside the peers: `python -m benchmarks.kernels [TABLE...]`.

The tables are `main` and `sizes`. Ours and the peer's take turns, and each keeps its best CPU time.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from threadpoolctl import threadpool_limits

from benchmarks.peers.client import PeerError, prepare_peer
from benchmarks.peers.jobs import lagged, regression_start, timed
from hybrid_model_learning.arrays import Ints
from hybrid_model_learning.inference.layout import pack
from hybrid_model_learning.inference.passes import (
    expected_moments,
    filter_modes,
    labels_for,
    smooth_modes,
)
from hybrid_model_learning.inference.tracker import Tracker
from hybrid_model_learning.learning.constraints import frozen_mask
from hybrid_model_learning.learning.em import fit_em, noise_floors
from hybrid_model_learning.learning.maximise import maximise
from hybrid_model_learning.model.automaton import Automaton, automaton
from hybrid_model_learning.model.guards import Guard
from hybrid_model_learning.model.sampling import Sample
from hybrid_model_learning.model.series import Evidence, Series, series
from hybrid_model_learning.simulation.systems import (
    THESIS_INPUT_DEVIATION,
    hidden_system,
    thesis_wheel,
    white_noise_run,
)

ROUNDS, OUR_RUNS, LAGS = 3, 3, 2
# Modes, states and outputs. ssm's SLDS crashes with far fewer outputs than states.
SIZES = ((2, 1, 1), (12, 1, 1), (2, 12, 2), (12, 12, 2), (2, 12, 12), (12, 12, 12))
Timed = Callable[[Automaton, Series], Callable[[], object]]


class Row(NamedTuple):
    job: str
    peer: str
    ours: float  # µs a sample
    hardest: float  # the same with a guard, labels and missing samples
    theirs: float
    accuracy: str


def streaming(model: Automaton, data: Series) -> Callable[[], object]:
    tracker, samples = Tracker(model), list(zip(data.outputs, data.inputs, strict=True))
    return lambda: [tracker.step(y, u) for y, u in samples]


def filtering(model: Automaton, data: Series) -> Callable[[], object]:
    return partial(filter_modes, model, data)


def smoothing(model: Automaton, data: Series) -> Callable[[], object]:
    return partial(smooth_modes, model, data)


def em_iteration(model: Automaton, data: Series) -> Callable[[], object]:
    flat, labels = pack(model), labels_for(model, data)
    frozen, floors = frozen_mask(model, {}), noise_floors(data)
    return lambda: maximise(flat.copy(), expected_moments(flat, data, labels)[1], frozen, floors)


def harder(model: Automaton, data: Series) -> tuple[Automaton, Series]:
    """A guard on an output, a tenth of the readings missing, and a hint at every tenth sample."""
    random = np.random.default_rng(0)
    outputs = np.where(random.random(data.outputs.shape) < 0.1, np.nan, data.outputs)
    hints = np.vstack([np.zeros(model.regimes + 1), -random.random(model.regimes + 1)])
    rows = (np.arange(len(data)) % 10 == 0).astype(np.int32)
    guarded = model if model.guards else model.with_guards([Guard(model.outputs[0], 0.0)])
    return guarded, series(outputs, data.inputs).given(Evidence(rows, hints, model.modes))


def accuracy(found: Ints, true: Ints) -> float:
    """Under the best matching of the modes' numbers."""
    table = np.zeros((max(found.max(), true.max()) + 1,) * 2)
    np.add.at(table, (found, true), 1)
    return table[linear_sum_assignment(-table)].sum() / len(true)


class Contest(NamedTuple):
    model: Automaton
    drawn: Sample

    @property
    def data(self) -> Series:
        return series(self.drawn.outputs, self.drawn.inputs)

    def race(
        self,
        job: str,
        ours: Timed,
        peer: str,
        our_modes: Ints | None = None,
        own: tuple[Automaton, Series] | None = None,
        **options: object,
    ) -> Row:
        """`own` replaces the true model and its data on our side."""
        model, data = own or (self.model, self.data)
        mine = ours(model, data), ours(*harder(model, data))
        theirs = prepare_peer(peer, [self.drawn[:2]], **options)  # type: ignore[arg-type]
        times, note = [], ""
        for _ in range(ROUNDS):
            best = [min(timed(run)[0] for _ in range(OUR_RUNS)) for run in mine]
            try:
                result = theirs()
            except PeerError:
                return Row(job, peer, *1e6 * np.array(best) / len(data), np.nan, "the peer crashed")
            times.append([*best, result.iteration_seconds or result.seconds])
        if our_modes is not None:
            pair = (accuracy(modes, self.drawn.modes) for modes in (our_modes, result.modes))
            note = "{:.3f} / {:.3f}".format(*pair)
        elif result.states is not None:
            note = (
                f"states within {abs(smooth_modes(model, data).states - result.states).max():.0e}"
            )
        return Row(job, peer, *1e6 * np.min(times, axis=0) / len(data), note)

    def switching(self, iterations: int) -> Iterator[Row]:
        model, data = self.model, self.data
        filtered = filter_modes(model, data).modes
        yield self.race("Streaming step", streaming, "filterpy.imm", filtered, model=model)
        yield self.race("Filtering", filtering, "dynamax.particle_filter", filtered, model=model)
        fit = {"modes": model.regimes, "restarts": 1, "iterations": iterations}
        slds = fit | {"states": len(model.states), "restarts": 2}  # A start may crash.
        yield self.race("Switching EM iteration", em_iteration, "ssm.slds", **slds)
        regression, lagged_data = self.fitted_regression()
        modes = np.pad(smooth_modes(regression, lagged_data).modes, (LAGS, 0), mode="edge")
        for peer in ("dynamax.regression", "ssm.autoregression"):
            options = fit | {"lags": LAGS, "restarts": 3, "iterations": 50}
            own = regression, lagged_data
            yield self.race("Regression iteration", em_iteration, peer, modes, own, **options)

    def fitted_regression(self) -> tuple[Automaton, Series]:
        """The best of the starts that dynamax gets."""
        y, z = lagged(self.drawn[:2], LAGS)
        data, fits = series(y, z), []
        for seed in range(3):
            D, d, R = regression_start(y, z, self.model.regimes, seed)
            fits.append(fit_em(automaton(D=D, d=d, R=R), data, iterations=50))
        return max(fits, key=lambda fit: fit.log_likelihood).model, data

    def linear(self) -> Iterator[Row]:
        yield self.race("Smoothing", smoothing, "statsmodels.smoother", model=self.model)
        options = {"states": len(self.model.states), "iterations": 5}
        yield self.race("Linear EM iteration", em_iteration, "dynamax.linear_em", **options)


def contest(model: Automaton, samples: int, deviation: float = 1.0) -> Contest:
    return Contest(model, white_noise_run(model, samples, 0, deviation))


def main_table() -> Iterator[tuple[str, Iterator[Row]]]:
    yield "Thesis wheel", contest(thesis_wheel(), 2000, THESIS_INPUT_DEVIATION).switching(20)
    yield "Hidden", contest(hidden_system(0), 10_000).switching(5)
    yield "Plain", contest(hidden_system(0, modes=1), 100_000).linear()


def sizes_table() -> Iterator[tuple[str, Iterator[Row]]]:
    for modes, states, outputs in SIZES:
        model = hidden_system(0, modes=modes, states=states, outputs=outputs)
        size = f"{states} states, {outputs} outputs"
        yield f"{modes} modes, {size}", contest(model, 2000).switching(3)
        if modes == 2:
            one = model.select([0])
            yield f"1 mode, {size}", contest(one, 5000).linear()


def main() -> None:
    print("| System | Job | Peer | Ours (µs) | Peer's (µs) | Times faster | Hardest | Accuracy |")
    print("|---" * 8 + "|")
    for table in sys.argv[1:] or ("main", "sizes"):
        for system, rows in {"main": main_table, "sizes": sizes_table}[table]():
            for job, peer, ours, hardest, theirs, note in rows:
                ratios = f"{theirs / ours:.1f} | {theirs / hardest:.1f}"
                cells = f"{system} | {job} | {peer} | {ours:.3g} | {theirs:.3g} | {ratios} | {note}"
                print(f"| {cells} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
