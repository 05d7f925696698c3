"""The default search on systems whose truth is known, and on awkward logs of them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.layout import pack
from hybrid_model_learning.inference.passes import filter_modes, smooth_modes
from hybrid_model_learning.learning.em import fit_em
from hybrid_model_learning.learning.evidence import switch_counts, without_guesses
from hybrid_model_learning.learning.systems import learn_system
from hybrid_model_learning.model.automaton import automaton, sticky_transitions
from hybrid_model_learning.model.features import Feature, feature_series
from hybrid_model_learning.model.guards import Guard
from hybrid_model_learning.model.sampling import sample
from hybrid_model_learning.model.series import series
from hybrid_model_learning.model.switching import guard_sentences
from hybrid_model_learning.simulation.systems import hidden_system, thesis_wheel, white_noise_run

STICKY = [[0.99, 0.01], [0.01, 0.99]]


class Log:
    def __init__(self, model, samples=4000, seed=0, deviation=2.0):
        run = white_noise_run(model, samples, seed, deviation)
        self.outputs, self.inputs, self.truth = model.outputs, model.inputs, run.modes
        columns = np.hstack([run.outputs, run.inputs]).T.copy()
        self.signals = dict(zip(model.outputs + model.inputs, columns, strict=True))
        self.bounds = np.array([0, samples])
        self.best = smooth_modes(model, series(run.outputs, run.inputs))

    def learn(self, **options):
        self.fit = learn_system(self.signals, self.bounds, self.outputs, self.inputs, **options)
        self.data = feature_series(self.signals, self.outputs, self.fit.features, self.bounds)
        self.found = smooth_modes(self.fit.model, self.data)
        assert np.isfinite(pack(self.fit.model)).all()
        assert self.fit.model.inputs == tuple(self.fit.features)
        assert self.fit.log_likelihood == pytest.approx(
            self.found.log_likelihood / len(self.data), abs=1e-2
        )
        return self.fit.model

    def accuracy(self, modes=None):
        modes = self.found.modes if modes is None else modes
        counts = np.zeros((self.truth.max() + 1, modes.max() + 1))
        np.add.at(counts, (self.truth, modes), 1)
        return counts[linear_sum_assignment(-counts)].sum() / len(modes)

    def shortfall(self):
        return self.accuracy(self.best.modes) - self.accuracy()


@pytest.fixture
def wheel():
    return Log(thesis_wheel())


@pytest.mark.parametrize("delay", [0, 1, 3, 12])
def test_finds_the_thesis_wheel_and_its_delay(wheel, delay):
    wheel.signals["voltage"] = np.roll(wheel.signals["voltage"], -delay)
    model = wheel.learn()
    assert wheel.fit.features["voltage"] == Feature("voltage", delay)
    assert (model.modes, model.states) == (("mode_1", "mode_2"), ())
    assert wheel.shortfall() < 0.01


def test_finds_the_delay_of_gains_that_cancel():
    log = Log(automaton(D=[[[1.0]], [[-1.0]]], R=[[0.05]]))
    log.signals["u1"] = np.roll(log.signals["u1"], -3)
    log.learn()
    assert log.fit.features["u1"].lag == 3
    assert log.accuracy() > 0.98


@pytest.mark.parametrize("noise", [0.1, 4.0])
def test_finds_the_hidden_system(noise):
    log = Log(hidden_system(5, noise=noise), 10_000, deviation=1.0)
    model = log.learn()
    assert (len(model.modes), len(model.states), model.guards) == (3, 4, ())
    assert log.fit.log_likelihood > log.best.log_likelihood / 10_000 - 0.005
    assert any(line.startswith("no states") for line in log.fit.runners_up)


@pytest.mark.parametrize(
    ("seed", "noise"),
    [(339, 0.1), (150, 4.0), (328, 4.0)],
    ids=["a mode of two phases", "modes that noise hides", "switches that are seen late"],
)
def test_finds_awkward_hidden_systems(seed, noise):
    log = Log(hidden_system(seed, noise=noise), 20_000, seed, deviation=1.0)
    assert len(log.learn().modes) == 3
    assert log.fit.log_likelihood > log.best.log_likelihood / 20_000 - 0.005


def test_states_keep_a_mode_that_is_visited_once():
    system, log = hidden_system(2), Log(hidden_system(2).select([0, 1]), 20_000, deviation=1.0)
    rare = Log(system.select([2]), 900, deviation=1.0)
    for name, values in rare.signals.items():
        log.signals[name][3000:3900] = values
    log.truth[3000:3900] = 2
    model = log.learn()
    assert (len(model.modes), len(model.states)) == (3, 4)
    assert log.accuracy() > 0.99


def test_a_regime_takes_the_pooled_response_to_what_it_never_met():
    random, quiet = np.random.default_rng(0), np.arange(4000) // 200 % 2 == 1
    u = random.normal(size=(4000, 2)) * np.where(quiet[:, None], [1, 1e-6], 1)
    y = u @ [1.0, 0.5] + 5 * quiet + random.normal(0, 0.1, 4000)
    fit = fit_em(automaton(d=[[0.0], [5.0]], D=[[1.0, 0.0]], R=[[0.1]]), series(y, u))
    assert abs(fit.model.D[1, 0, 1]) > 100
    np.testing.assert_allclose(without_guesses(fit).D[:, 0], [[1, 0.5]] * 2, atol=0.1)


@pytest.mark.parametrize("seed", [0, 2])
def test_finds_the_gains_under_steps_and_measurement_noise(seed):
    gains, poles = np.array([2, 0.5, -1]), np.array([0.9, 0.67, 0.82])
    system = automaton(
        A=poles[:, None, None],
        B=(gains * (1 - poles))[:, None, None],
        Q=[[1e-8]],
        C=[[1.0]],
        R=[[0.05**2]],
        transitions=sticky_transitions(3, 0.995),
    )
    steps = np.random.default_rng(seed).normal(size=(120, 1)).repeat(100, axis=0)
    log, run = Log(system, len(steps)), sample(system, steps, seed=seed)
    log.signals, log.truth = {"y1": run.outputs[:, 0], "u1": steps[:, 0]}, run.modes
    assert len(log.learn().modes) == 3
    assert log.accuracy() > 0.98


def test_a_plain_linear_system_has_one_mode():
    assert Log(hidden_system(1, modes=1), deviation=1.0).learn().modes == ("mode_1",)


def test_given_sizes_are_kept_and_states_get_free_names(wheel):
    wheel.signals["x1"], wheel.inputs = wheel.signals["voltage"], ("x1",)
    model = wheel.learn(modes=2, states=2, guards=[Guard("velocity", 0.0)])
    assert (model.states, model.guards) == (("state_x1", "state_x2"), (Guard("velocity", 0.0),))
    assert wheel.shortfall() < 0.01
    for count in (1, 3):
        model = wheel.learn(modes=count, states=0, guards=())
        assert (len(model.modes), model.states, model.guards) == (count, (), ())


@pytest.mark.parametrize("threshold", [-1.2, 0.7])
def test_learns_a_guard_and_says_it(threshold):
    model = Log(thesis_wheel(threshold), 12_000).learn()
    (guard,), (sentence,) = model.guards, guard_sentences(model)
    assert guard.signal == "velocity"
    assert guard.threshold == pytest.approx(threshold, abs=0.15)
    assert sentence.endswith(f"times as often when {guard}")


def test_learns_a_guard_on_an_input_of_few_values():
    transitions = [STICKY, [[0.7, 0.3], [0.01, 0.99]]]
    system = automaton(
        d=[[0], [1]], D=[[1]], R=[[0.01]], guards=["u1>1.5"], transitions=transitions
    )
    log = Log(system, 12_000)
    log.signals["y1"] += np.round(log.signals["u1"]) - log.signals["u1"]
    log.signals["u1"] = np.round(log.signals["u1"])
    assert log.learn().guards == (Guard("u1", 1.5),)


def test_finds_no_guard_where_there_is_none():
    assert Log(thesis_wheel().with_guards(()), 12_000).learn().guards == ()


def test_guard_sentences():
    wheel = thesis_wheel()
    said = ["rolling turns into stuck 5 times as often when velocity > 0"]
    assert guard_sentences(wheel) == said
    mirrored = replace(wheel, transitions=wheel.transitions[::-1])
    assert guard_sentences(mirrored) == [said[0].replace(">", "<=")]
    assert "about as often" in guard_sentences(wheel.with_guards(wheel.guards))[0]
    assert guard_sentences(wheel.with_guards(())) == []


@pytest.mark.parametrize(
    "system",
    [
        automaton(d=[[0.0], [0.9]], D=[[1.0]], R=[[1.0]], transitions=STICKY),
        automaton(d=[[0.0], [4.0]], D=[[1.0]], R=[[1.0]], transitions=[[0.7, 0.3], [0.7, 0.3]]),
    ],
    ids=["differs too little", "does not last"],
)
def test_a_refinement_is_a_regime_of_the_same_mode(system):
    assert Log(system, 10_000).learn(states=0).regime_modes == ("mode_1", "mode_1")


@pytest.mark.parametrize("size", [1.0, 20.0, 1e6])
def test_a_spike_is_not_a_mode(wheel, size):
    random = np.random.default_rng(0)
    wheel.signals["velocity"] += size * random.choice([-1, 0, 1], 4000, p=[0.005, 0.99, 0.005])
    model = wheel.learn(states=0)
    assert len(model.modes) == 2
    assert model.tail_dof < 10
    assert wheel.shortfall() < 0.03


def test_a_rare_mode_in_a_long_log_is_found():
    random, rare = np.random.default_rng(0), np.arange(200_000) // 200 == 777
    u = random.normal(size=len(rare))
    signals, bounds = {"y": u * (1 + rare) + random.normal(0, 0.1, len(u)), "u": u}, [0, len(u)]
    fit = learn_system(signals, np.array(bounds), ("y",), ("u",))
    found = smooth_modes(fit.model, feature_series(signals, ("y",), fit.features, np.array(bounds)))
    assert (found.modes != rare).sum() < 5


def test_a_long_log_that_is_mostly_unmeasured(wheel):
    padding = (101_000, 195_000)
    padded = {k: np.pad(v, padding, constant_values=np.nan) for k, v in wheel.signals.items()}
    fit = learn_system(padded, np.array([0, 300_000]), wheel.outputs, wheel.inputs)
    assert (len(fit.model.modes), len(fit.model.guards)) == (2, 1)


def test_the_same_result_on_any_number_of_cores(monkeypatch):
    log, results = Log(hidden_system(2, modes=2), 6000, deviation=1.0), []
    for threads in ("1", "3"):
        monkeypatch.setenv("HML_THREADS", threads)
        results.append(pack(log.learn(seed=4)))
    assert np.array_equal(*results)


def test_a_time_budget_gives_the_best_so_far(wheel):
    said = []
    assert len(wheel.learn(modes=2, time_budget=0, progress=said.append).modes) == 2
    assert wheel.fit.stop_reason == "time_budget"
    assert said[-1] == "finishing on all 4000 samples"


@pytest.mark.parametrize("samples", [1, 2, 5, 30])
def test_very_short_logs(samples):
    log = Log(thesis_wheel(), samples)
    assert log.learn().modes == ("mode_1",)
    assert len(log.learn(modes=3).modes) == 3


def test_quantised_signals_get_no_less_noise_than_their_steps(wheel):
    wheel.signals["velocity"] = np.round(wheel.signals["velocity"] * 5) / 5
    model = wheel.learn()
    assert len(model.modes) == 2
    assert model.R.min() > 0.99 * 0.2**2 / 12


# What goes wrong for the users of similar tools.


def test_constant_stretches_are_a_mode_and_give_no_nan(wheel):
    moving = np.arange(4000) // 500 % 2 == 0
    wheel.signals = {name: values * moving for name, values in wheel.signals.items()}
    wheel.truth = np.where(moving, wheel.truth, 2)
    assert len(wheel.learn().modes) == 3
    assert wheel.accuracy() > 0.95


def test_constant_and_dead_signals_change_nothing(wheel):
    wheel.signals |= {
        "fixed": np.full(4000, 7.0),
        "dead": np.full(4000, np.nan),
        "off": np.zeros(4000),
    }
    wheel.outputs, wheel.inputs = ("velocity", "fixed", "dead"), ("voltage", "off")
    assert len(wheel.learn().modes) == 2
    assert wheel.shortfall() < 0.01
    wheel.outputs = ("fixed",)
    assert len(wheel.learn().modes) == 1


def test_a_mode_that_is_never_visited_is_reported_and_zeros_stay_zero():
    forbidden = [[0.9, 0.1, 0.0], [0.1, 0.8, 0.1], [0.0, 0.5, 0.5]]
    start = automaton(d=[[0.0], [1.0], [500.0]], R=[[1.0]], transitions=forbidden)
    fit = fit_em(start, series(np.random.default_rng(0).normal(size=500)))
    assert np.array_equal(fit.model.transitions[0] > 0, np.array(forbidden) > 0)
    assert fit.model.d[2] == 500
    lone = learn_system({"y": np.ones(1)}, np.array([0, 1]), ("y",), (), modes=3)
    assert "mode_3 is unseen: no sample needs it" in lone.runners_up


def test_the_trace_rises_and_the_stop_reason_is_true(wheel):
    start = replace(wheel.learn(), R=np.ones((2, 1, 1)))
    short, full = fit_em(start, wheel.data, iterations=2), fit_em(start, wheel.data)
    assert (short.stop_reason, full.stop_reason) == ("iteration_limit", "converged")
    assert (np.diff(full.trace) >= 0).all()
    # Floors far above the true noise make every step lose.
    fallen = fit_em(full.model, wheel.data, floors=np.ones(1))
    assert fallen.stop_reason == "likelihood_fell"
    assert np.array_equal(pack(fallen.model), pack(full.model))


def test_the_modes_recover_after_any_outlier(wheel):
    model = replace(wheel.learn(), tail_dof=np.inf)
    wheel.data.outputs[100] = 1e12
    assert np.array_equal(smooth_modes(model, wheel.data).modes[150:], wheel.found.modes[150:])


def test_one_missing_channel_does_not_drop_the_sample():
    log = Log(hidden_system(2, modes=2), 6000, deviation=1.0)
    log.signals["y2"][np.random.default_rng(0).random(6000) < 0.25] = np.nan
    assert len(log.learn().modes) == 2
    assert log.data.measured.all()
    assert log.accuracy() > 0.98


def test_no_transition_is_counted_across_recordings():
    random = np.random.default_rng(0)
    lengths = random.integers(20, 300, 30)
    levels, bounds = np.repeat(np.arange(30) % 2, lengths), np.cumsum([0, *lengths])
    signals = {"y": levels + random.normal(0, 0.1, len(levels))}
    fit = learn_system(signals, bounds, ("y",), ())
    data = feature_series(signals, ("y",), fit.features, bounds)
    counts = switch_counts(fit_em(fit.model, data, iterations=0))
    assert len(counts) == 2
    assert counts.sum() - counts.trace() < 0.5


def test_mode_names_are_stable_between_runs(wheel):
    wheel.learn(seed=0)
    first = wheel.found.modes
    wheel.learn(seed=7)
    assert (first == wheel.found.modes).mean() > 0.99
    assert (first == 0).mean() > 0.5


@pytest.mark.parametrize("states", [0, 2])
def test_the_same_modes_in_any_units(wheel, states):
    (guard,), modes = wheel.learn(states=states).guards, wheel.found.modes
    wheel.signals["velocity"] = 1e4 * wheel.signals["velocity"] - 3e6
    wheel.signals["voltage"] = -1e-5 * wheel.signals["voltage"] + 0.02
    (moved,) = wheel.learn(states=states).guards
    assert (modes == wheel.found.modes).mean() >= 0.999
    assert (moved.threshold + 3e6) / 1e4 == pytest.approx(guard.threshold, abs=1e-3)


def test_results_say_whether_they_use_the_future(wheel):
    model = wheel.learn()
    whole, start = (filter_modes(model, wheel.data.take(np.arange(n))) for n in (4000, 1000))
    assert whole.causal
    assert not wheel.found.causal
    assert all(feature.reach[1] == 0 for feature in wheel.fit.features.values())
    np.testing.assert_allclose(whole.probabilities[:1000], start.probabilities)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"u": np.ones(9)}, {}, "signal 'u' has shape"),
        ({"u": np.ones((10, 2))}, {}, "signal 'u' has shape"),
        ({"u": np.full(10, np.nan)}, {}, "input 'u' has no values"),
        ({"y": np.full(10, np.inf)}, {}, "no sample has a value of y"),
        ({}, {"guards": [Guard("w", 0.0)]}, "guard named 'w'"),
        ({}, {"modes": 0}, "1 to 128"),
        ({}, {"states": 4}, "too short to learn 4 states"),
    ],
)
def test_wrong_input_is_refused_by_name(change, options, message):
    signals = {"y": np.arange(10.0), "u": np.cos(np.arange(10))} | change
    with pytest.raises(InputError, match=message):
        learn_system(signals, np.array([0, 10]), ("y",), ("u",), **options)
