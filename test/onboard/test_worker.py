import os
import signal
import time
from functools import partial

import pytest

from hybrid_model_learning.onboard.fitting import Job
from hybrid_model_learning.onboard.worker import Worker, WorkerDied


def outcome_of(worker):
    while not (outcome := worker.poll()):
        time.sleep(0.01)
    return outcome


def test_a_job_ends_at_its_time_budget_or_with_its_worker():
    endless = iter(partial(time.sleep, 60), 0)
    worker, job = Worker(), Job("start", {}, 0.1, endless, [], None, time_budget=0.1)
    try:
        first = worker.pid
        worker.start(job)
        assert "time budget of 0.1 s" in outcome_of(worker).message
        with pytest.raises(ProcessLookupError):
            os.kill(first, 0)
        worker.start(job)
        os.kill(worker.pid, signal.SIGKILL)
        with pytest.raises(WorkerDied):
            outcome_of(worker)
        assert worker.job is None
    finally:
        worker.close()
