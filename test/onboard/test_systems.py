import numpy as np

from hybrid_model_learning.onboard.estimator import Estimator
from hybrid_model_learning.onboard.fitting import run_job
from hybrid_model_learning.onboard.learner import Learner
from hybrid_model_learning.onboard.ledger import Ledger
from hybrid_model_learning.onboard.sources import Source
from hybrid_model_learning.onboard.store import Store
from hybrid_model_learning.settings.nodes import EstimatorSettings, LearnerSettings
from hybrid_model_learning.telemetry.alignment import Aligner

MODEL = """
format: 1
period: 0.02
subsystems:
  pump:
    signals: {outputs: [/pump.flow], inputs: [/pump.drive]}
    automaton:
      regimes: [{mode: open, D: [[1.5]], R: [[1]]}, {mode: blocked, D: [[-0.5]], R: [[1]]}]
"""


def test_a_system_that_is_no_wheel_is_estimated_and_refitted(tmp_path):
    (tmp_path / "pump.yaml").write_text(MODEL)
    settings, store = LearnerSettings(model=str(tmp_path / "pump.yaml")), Store(tmp_path / "state")
    source, random = Source(settings), np.random.default_rng(0)
    ledger = Ledger(store, source, "on")
    learner = Learner(ledger, source.subsystems, 0.02, settings)
    time, drive, blocked = (
        9 + np.arange(2000) / 50,
        random.normal(size=2000),
        np.arange(2000) // 100 % 2,
    )
    flow = np.where(blocked, -1, 2) * drive + random.normal(0, 0.1, 2000)
    rows = Aligner(["/pump.flow", "/pump.drive"], 0.02).push(np.c_[time, time, flow, drive])
    learner.push(rows)
    job = learner.request()
    assert learner.finish(job, run_job(job))
    learner.close()
    store.close()

    estimator = Estimator(source.subsystems, 0.02, EstimatorSettings())
    estimator.use(ledger.in_force.model)
    modes = np.array(estimator.live.names)[estimator.push(rows).estimates.modes[:, 0]]
    assert (modes == np.where(blocked, "blocked", "open")).mean() > 0.98
    assert estimator.monitor.faults == estimator.unmonitored == []
