"""A test's own driver: simulated samples, sent as fast as the nodes take them."""

from functools import cache

from diagnostic_msgs.msg import DiagnosticArray
from hybrid_model_learning.msg import HybridModel
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState

from hybrid_model_learning import api
from hybrid_model_learning.nodes.messages import make
from hybrid_model_learning.nodes.topics import LATCHED
from hybrid_model_learning.pipeline.model_file import model_text, parse_model
from hybrid_model_learning.simulation.faults import Fault
from hybrid_model_learning.simulation.rovers import ROVERS
from hybrid_model_learning.simulation.scenarios import simulate_rover

ROVER = ROVERS["small"]  # Four wheels at 20 Hz make a minute cheap.
WHEELS = list(ROVER.names)
EPOCH = 1_700_000_000_000_000_123
# So that no sample is lost or judged stale, however busy the machine.
PATIENT = {
    "qos_overrides./joint_states.subscription.reliability": "reliable",
    "qos_overrides./joint_states.subscription.depth": 100_000,
    "stale_time": 600,
}
BEST_EFFORT = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)


def drive(seconds, *faults):
    """The seed's drive cruises from 3 s to 7 s."""
    given = [Fault(1, kind, start, end) for kind, start, end in faults]
    return simulate_rover(rover=ROVER, duration=seconds, seed=1, faults=given)


@cache
def model_yaml(scenario="healthy"):
    run = simulate_rover(scenario, rover=ROVER, duration=400, seed=1)
    signals = {
        role: dict(zip(WHEELS, getattr(run, role).T, strict=True))
        for role in ("current", "velocity")
    }
    text = model_text(api.learn(**signals, period=run.period).model)
    for wheel in WHEELS:
        for role, field in (("current", "effort"), ("velocity", "velocity")):
            text = text.replace(f"{wheel}_{role}", f'"/joint_states.{field}[{wheel}]"')
    return model_text(parse_model(text))


def model_file(ros, scenario="healthy"):
    path = ros.folder / f"{scenario}.yaml"
    path.write_text(model_yaml(scenario))
    return path


def stamp_of(run, k):
    return EPOCH + round(float(run.time[k]) * 1e9)


def state_at(run, k, **changes):
    fields = {"header": stamp_of(run, k), "name": WHEELS, "velocity": run.velocity[k]}
    return make(JointState, **(fields | {"effort": run.current[k]} | changes))


class Driver:
    def __init__(self, ros, topic="joint_states", subscribers=1):
        depth = QoSProfile(depth=100_000)
        self._publisher = ros.publisher(JointState, topic, depth, subscribers)
        self.publish = self._publisher.publish

    def send(self, run, start=0.0, end=None, **changes):
        """Returns the stamps."""
        samples = range(
            round(start * ROVER.rate), round(end * ROVER.rate) if end else len(run.time)
        )
        for k in samples:
            self.publish(state_at(run, k, **changes))
        return [stamp_of(run, k) for k in samples]


class Health:
    def __init__(self, ros):
        self._ros, self._heard = ros, ros.listen(DiagnosticArray, "/diagnostics")

    def until(self, name, matching=lambda status, values: True):
        """The next status of this name that matches, and its values."""

        def found(message):
            pairs = [(s, {pair.key: pair.value for pair in s.values}) for s in message.status]
            return next((pair for pair in pairs if pair[0].name == name and matching(*pair)), None)

        return found(self._ros.next(self._heard, found))


def models(ros):
    return ros.listen(HybridModel, "hybrid_model", LATCHED)


def newest(ros, heard, matching=lambda _: True):
    """Waits until the last message heard matches."""
    return ros.until(lambda: heard and matching(heard[-1]) and heard[-1], "a matching last message")
