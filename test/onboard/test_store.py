import errno
import os
import resource
import signal
import time
from collections import defaultdict
from contextlib import contextmanager

import numpy as np
import pytest

from benchmarks.onboard_drive import EPOCH, Onboard
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.onboard.buffer import Chunk, Stretch
from hybrid_model_learning.onboard.fitting import Label
from hybrid_model_learning.onboard.ledger import Ledger
from hybrid_model_learning.onboard.revisions import revision_of
from hybrid_model_learning.onboard.sources import Source
from hybrid_model_learning.onboard.store import State, Store, state_folder
from hybrid_model_learning.settings.nodes import LearnerSettings
from hybrid_model_learning.simulation.rovers import ROVERS
from hybrid_model_learning.simulation.scenarios import simulate_rover
from hybrid_model_learning.telemetry.wheel_names import wheels_from_joints

ROVER = ROVERS["default"]


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def saved(tmp_path):
    with Onboard(ROVER.names, ROVER.period, tmp_path) as rover:
        rover.drive(simulate_rover(duration=15))
        rover.learner.answer("cruising", "", ROVER.names[0], EPOCH + 4, EPOCH + 5)
    return rover.ledger.in_force.id


def reopened(folder, **parameters):
    store = Store(folder)
    ledger = Ledger(store, Source(LearnerSettings(**parameters)), "on")
    store.close()
    return ledger


def test_state_is_restored_only_for_the_same_signals_and_is_never_deleted(saved, tmp_path):
    wheels = wheels_from_joints(ROVER.names)
    assert (
        reopened(tmp_path).in_force.id == reopened(tmp_path, subsystems=wheels).in_force.id == saved
    )
    before, first = files_in(tmp_path / "current"), wheels[ROVER.names[0]]
    scaled = wheels | {ROVER.names[0]: first.model_copy(update={"scales": {first.current: 1e-3}})}
    ledger = reopened(tmp_path, subsystems=scaled)
    assert ledger.in_force is None and "other joints, signals or scales" in ledger.notes[0]
    assert [files_in(place) for place in (tmp_path / "set_aside").iterdir()] == [before]


def test_another_commissioned_model_replaces_what_was_learned(saved, tmp_path, healthy_file):
    assert "commissioned" in reopened(tmp_path, model=healthy_file).in_force.reason


@pytest.mark.parametrize("name", ["state.json", "buffer.npz", "answers/00000001.npz"])
def test_a_damaged_file_is_named_and_the_learner_goes_on(saved, tmp_path, name):
    path = tmp_path / "current" / name
    path.write_bytes(path.read_bytes()[:200])
    with Onboard(ROVER.names, ROVER.period, tmp_path) as rover:
        rover.drive(simulate_rover(duration=15))
    assert "damaged" in rover.ledger.notes[0] and rover.ledger.in_force


def test_a_folder_serves_one_learner_and_each_namespace_has_its_own(tmp_path):
    store = Store(tmp_path)
    with pytest.raises(InputError, match="state_dir: another learner"):
        Store(tmp_path)
    store.close()
    assert len({state_folder("", space) for space in ("/", "/rover", "/a/b", "/a_b")}) == 4


def keep_saving(folder, acknowledge):
    store, rows = Store(folder), 500
    parts = np.zeros(rows), np.ones((rows, 12), np.float32), *np.ones((2, rows), bool)
    chunks = [Chunk(0, *parts, np.zeros((rows, 6), np.int8))]
    os.write(acknowledge, b"ready\n")
    while True:
        name = f"{time.time_ns()}"
        store.write_answer(Label(Stretch("wheel", 0, 1, chunks), name))
        os.write(acknowledge, f"{name}\n".encode())
        store.write_state(State(in_force=revision_of(name * 500, name)))
        store.write_buffer(chunks * 10)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_200_kills_while_saving_lose_nothing(tmp_path):
    random, unfinished, answers = np.random.default_rng(0), 0, 0
    said = defaultdict(set)
    for kill in range(200):
        folder = tmp_path / str(kill // 10)
        acknowledged = said[folder]
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                keep_saving(folder, writer)
            finally:
                os._exit(1)
        os.close(writer)
        with os.fdopen(reader) as lines:
            assert lines.readline() == "ready\n"
            if kill % 2:
                acknowledged.add(lines.readline().strip())
            time.sleep(random.uniform(0, 0.012))
            os.kill(child, signal.SIGKILL)
            assert os.waitpid(child, 0)[1] == signal.SIGKILL
            acknowledged |= set(lines.read().split())
        unfinished += any(folder.rglob(".staging-*"))
        store = Store(folder)
        assert acknowledged <= {label.mode for label in store.read_answers()}
        assert len(store.read_buffer()) in (0, 10)
        if (store.current / "state.json").exists():
            revision = State.model_validate_json(
                (store.current / "state.json").read_text()
            ).in_force
            assert revision.text == revision.reason * 500
        assert not any(folder.rglob(".staging-*"))
        store.close()
        answers += len(acknowledged)
    assert unfinished > 50 and answers > 200


@contextmanager
def no_room():
    """The kernel cuts every write short, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_refuses_answers_and_harms_no_file(saved, tmp_path):
    with Onboard(ROVER.names, ROVER.period, tmp_path) as rover:
        run, before = simulate_rover(duration=30), files_in(tmp_path)
        with no_room():
            rover.drive(run)
            with pytest.raises(InputError, match="could not be saved"):
                rover.learner.answer("mud", "", ROVER.names[0], EPOCH + 4, EPOCH + 5)
        assert os.strerror(errno.EFBIG) in rover.ledger.trouble
        assert rover.ledger.in_force.id != saved and files_in(tmp_path) == before
        assert [label.mode for label in rover.learner.answers.labels] == ["cruising"]
        assert rover.learner.save() and not rover.ledger.trouble
    assert reopened(tmp_path).in_force.id == rover.ledger.in_force.id
