from dataclasses import replace

import numpy as np
import pytest

from benchmarks.onboard import causal_kinds, cruising_at
from benchmarks.onboard_drive import EPOCH, Onboard, recording_of_run, truth_at
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.novelty import Novelty
from hybrid_model_learning.onboard.buffer import Buffer, Chunk
from hybrid_model_learning.onboard.fitting import run_job
from hybrid_model_learning.onboard.gate import load_ratios
from hybrid_model_learning.onboard.kinds import KIND_NAMES
from hybrid_model_learning.pipeline.learning import learn_model
from hybrid_model_learning.simulation.faults import Fault
from hybrid_model_learning.simulation.rovers import ROVERS
from hybrid_model_learning.simulation.scenarios import simulate_rover
from hybrid_model_learning.telemetry.wheel_names import wheels_from_joints

ROVER = ROVERS["default"]
WHEEL = ROVER.names[2]
START = cruising_at(simulate_rover(duration=90, seed=1), 20)


def onboard(folder=None, **parameters):
    return Onboard(ROVER.names, ROVER.period, folder, **parameters)


def sticking_once(duration=START + 30):
    return simulate_rover(
        duration=duration, seed=1, faults=[Fault(2, "sticking", START, START + 4)]
    )


def modes_of(revision, wheel=WHEEL):
    return set(revision.model.subsystems[wheel].names) - {"unknown"}


def test_from_a_cold_start_to_what_batch_learning_finds():
    run = simulate_rover("mixed", duration=500, seed=3)
    with onboard() as rover:
        seen = rover.drive(run, block=1.0)
    truth = truth_at(run, seen)
    driving = np.cumsum((truth != KIND_NAMES.index("idle")).any(axis=1)) * run.period
    assert (seen.kinds == truth)[(driving > 30) & (driving < 60)].mean() > 0.93
    assert rover.published[0][1].provisional and not rover.published[-1][1].provisional
    recording = recording_of_run(run)
    models = rover.ledger.in_force.model, learn_model(recording, wheels_from_joints(run.names))
    online, batch = ((causal_kinds(model, recording) == run.modes).mean() for model in models)
    assert online > batch - 0.02
    for kind in ("high_load", "stalled"):
        true, said = (k[seen.time > 250] == KIND_NAMES.index(kind) for k in (truth, seen.kinds))
        assert 2 * (true & said).sum() / (true.sum() + said.sum()) > 0.9


def test_a_new_fault_becomes_a_mode_and_can_be_rolled_back(healthy_file, tmp_path):
    with onboard(tmp_path, model=healthy_file) as rover:
        rover.drive(sticking_once())
        assert modes_of(rover.ledger.in_force) == {"nominal", "idle", "high_load"}
        assert modes_of(rover.ledger.in_force, ROVER.names[0]) == {"nominal", "idle"}
        before = rover.ledger.state.previous.id
        rover.learner.roll_back()
        rover.drive(sticking_once(), clock=2 * EPOCH)
        assert rover.ledger.in_force.id == before
        with pytest.raises(InputError, match="no change to roll back"):
            rover.learner.roll_back()
    with onboard(tmp_path, model=healthy_file) as rover:
        assert (rover.ledger.in_force.id, rover.ledger.state.paused) == (before, True)
        rover.learner.request()
        assert not rover.ledger.state.paused


@pytest.mark.parametrize("learning", ["shadow", "off"])
def test_only_learning_that_is_on_changes_the_model(healthy_file, tmp_path, learning):
    with onboard(tmp_path, model=healthy_file, learning=learning) as rover:
        rover.drive(sticking_once())
    assert len(rover.published) == 1
    shadow = tmp_path / "current" / "shadow.yaml"
    assert (shadow.exists() and "high_load" in shadow.read_text()) == (learning == "shadow")


def test_slow_wear_is_drift_and_then_a_fault_but_never_nominal(healthy_file):
    steps = [Fault(2, "dragging", t, t + 30, 1.01 + t / 900) for t in range(0, 900, 30)]
    run = simulate_rover(duration=900, seed=1, faults=steps)
    with onboard(model=healthy_file) as rover:
        seen = rover.drive(run, block=4.0)
    kinds = np.array(KIND_NAMES)[seen.kinds[seen.time > 700, 2]]
    assert (kinds == "nominal").mean() < 0.05 and "high_load" in kinds
    assert WHEEL in {fault.subsystem for fault in rover.raised}
    drifts = dict(rover.ledger.state.drifts)
    assert drifts.pop(WHEEL) > 1.3 and all(abs(drift - 1) < 0.2 for drift in drifts.values())
    for _, revision in rover.published:
        wheel = revision.model.subsystems[WHEEL]
        nominal = np.array(wheel.automaton.regime_modes) == "nominal"
        assert load_ratios(wheel, revision.model.drivetrain)[nominal].max() < 1.21


def test_the_gate_refuses_a_worse_model_and_one_that_misses_a_kept_fault(healthy_file):
    with onboard(model=healthy_file) as rover:
        rover.drive(sticking_once(START + 60))
        job = rover.learner.request()
    good = job.working.subsystems[WHEEL]

    def offered(wheel, working=good):
        models = [replace(job.working, subsystems={**job.working.subsystems, WHEEL: each})
                  for each in (wheel, working)]  # fmt: skip
        return run_job(replace(job, online=models[0], working=models[1]))

    blurred = replace(good, automaton=replace(good.automaton, R=3 * good.automaton.R))
    assert offered(blurred).revision is None
    assert offered(good, blurred).changed == [WHEEL]
    forgiving = replace(good, kinds={**good.kinds, "high_load": "nominal"}, novelty=Novelty(1e9))
    refused = offered(forgiving, replace(blurred, novelty=Novelty(1e9)))
    assert refused.revision is None and "misses its faults" in refused.message


def test_a_freezing_channel_is_not_learned_as_a_fault(healthy_file):
    run = simulate_rover(duration=START + 40, seed=1)
    run.current[run.time > 4 * (START // 4 + 1) - 1.2, 2] = 0.0  # just before a chunk ends
    with onboard(model=healthy_file) as rover:
        rover.drive(run)
        rover.learner.finish(job := rover.learner.request(), run_job(job))
    assert modes_of(rover.ledger.in_force) == {"nominal", "idle"}


def test_a_rover_that_has_only_been_parked_gets_no_model():
    run = simulate_rover(duration=300, seed=1)
    random = np.random.default_rng(0)
    run.velocity[:] = 1e-4 + random.normal(0, [0.1, 0.1, 0.1, 1e-6, 1e-6, 1e-6], run.velocity.shape)
    with onboard() as rover:
        rover.drive(run, block=4.0)
        assert rover.ledger.in_force is None
        with pytest.raises(InputError, match="no driving"):
            rover.learner.request()


def test_answers_and_unasked_labels_name_modes_in_the_next_model(healthy_file, tmp_path):
    with onboard(tmp_path, model=healthy_file) as rover:
        rover.drive(sticking_once())
        (query,) = [
            q for q in rover.learner.answers.open if "of high_load" in q.question.description
        ]
        assert START - 0.5 < query.stretch.times[0] - EPOCH < START + 4
        rover.learner.answer("brake rubs", query.id, "", 0, 0)
        assert query not in rover.learner.answers.open
    with onboard(tmp_path, model=healthy_file) as rover:  # It had no time to fit.
        rover.work()
        assert modes_of(rover.ledger.in_force) == {"nominal", "idle", "brake rubs"}
        assert rover.ledger.in_force.model.subsystems[WHEEL].kind("brake rubs") == "high_load"
        rover.drive(sticking_once(START + 0.0))  # The clock shows the same times again.
        rover.learner.answer("cruising", "", WHEEL, EPOCH + START - 0.9, 0)
        assert rover.learner.answers.labels[-1].stretch.first > query.stretch.last
        rover.work()
        assert modes_of(rover.ledger.in_force) == {"cruising", "idle", "brake rubs"}


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (("x", "nope", "", 0, 0), "no question 'nope'"),
        (("x", "", "wheel", EPOCH + 1, 0), "no subsystem 'wheel'"),
        (("", "", WHEEL, EPOCH + 1, 0), "needs a mode"),
        (("x", "", WHEEL, 1, 2), "holds no sample"),
        (("x", "", WHEEL, 0, 0), "needs a start"),
        (("x", "", WHEEL, 1, 0), "0 to 60 s"),
        (("\x1b[2J", "", WHEEL, EPOCH + 1, 0), "printable"),
    ],
)
def test_a_bad_answer_is_refused(healthy_file, answer, cause):
    with onboard(model=healthy_file) as rover:
        rover.drive(simulate_rover(duration=5))
        with pytest.raises(InputError, match=cause):
            rover.learner.answer(*answer)
        assert rover.store.answer_files() == []


def test_hours_of_parking_and_common_faults_push_out_no_rare_fault():
    def chunk(number, driving, wheel=None):
        marks = np.zeros((1, 2), np.int8)
        marks[0, wheel or 0] = 0 if wheel is None else 2
        return Chunk(number, np.zeros(1), np.zeros((1, 4)), [True], [False], marks, driving)

    buffer, rare = Buffer(4, 0.02), chunk(100, 4.0, wheel=1)
    for number in range(6000):
        driving = 4.0 * (number < 2000)
        buffer.add(
            rare if number == 100 else chunk(number, driving, 0 if driving and number % 2 else None)
        )
        assert len(buffer.chunks) <= buffer.capacity
    assert rare in buffer.chunks and buffer.chunks[0].number == 0
    assert sum(bool(each.driving) for each in buffer.chunks) >= 0.8 * buffer.capacity


def test_an_early_calibration_that_saw_no_reversing_does_not_stay():
    with onboard() as rover:
        rover.drive(simulate_rover("mixed", duration=120, seed=7), block=2.0)
    first, last = (rover.published[end][1].model.drivetrain.wheels[WHEEL] for end in (0, -1))
    assert (first.current_sign, last.current_sign) == (0, 1)


@pytest.mark.parametrize("lost", [np.nan, 1.25])
def test_a_label_just_after_a_dead_channel_names_the_fault(lost):
    run = simulate_rover(duration=START + 3, seed=1, faults=[Fault(2, "sticking", START, 999, 2.5)])
    run.current[(run.time > START - 8) & (run.time < START), 2] = lost
    with onboard() as rover:
        rover.drive(run, block=0.1)
        with pytest.raises(InputError, match="absent or frozen throughout"):
            rover.learner.answer("rubs", "", WHEEL, EPOCH + START - 0.9, EPOCH + START - 0.3)
        rover.learner.answer("rubs", "", WHEEL, EPOCH + START + 0.5, 0)
        rover.work()
    wheels = rover.ledger.in_force.model.subsystems
    assert wheels[WHEEL].kinds["rubs"] == "high_load"
    assert all("nominal" in wheel.names for wheel in wheels.values())


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("second", "name"), [("grass", "grass"), ("?", "high_load")])
def test_a_second_answer_replaces_the_first(healthy_file, tmp_path, second, name, restart):
    with onboard(tmp_path, model=healthy_file) as rover:
        rover.drive(sticking_once())
        query = rover.learner.answers.open[0]
        rover.learner.answer("brake rubs", query.id, "", 0, 0)
        rover.work()
        assert "brake rubs" in modes_of(rover.ledger.in_force)
        rover.learner.answer(second, query.id, "", 0, 0)
        if not restart:
            rover.work()
    with onboard(tmp_path, model=healthy_file) as rover:
        rover.work()
        assert [label.mode for label in rover.learner.answers.labels] == [second]
        assert modes_of(rover.ledger.in_force) == {"nominal", "idle", name}
