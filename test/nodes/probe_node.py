"""A small managed node on the shared plumbing, which prints what happens to it."""

import sys
import time

from hybrid_model_learning.action import Learn
from pydantic import Field
from rclpy.action import ActionServer
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.nodes.lifecycle import ManagedNode
from hybrid_model_learning.nodes.runner import run
from hybrid_model_learning.nodes.topics import LATCHED, advertise, subscribe
from hybrid_model_learning.settings.logs import SubsystemSignals
from hybrid_model_learning.settings.nodes import OnboardSettings


class ProbeSettings(OnboardSettings):
    gain: float = 0.5
    joints: tuple[str, ...] = ("a", "b")
    weights: tuple[float, ...] = ()
    wheels: dict[str, SubsystemSignals] = Field({})
    compiling: float = 0.0
    saving: float = 0.0
    refuse: bool = False


class Probe(ManagedNode):
    def warm_up(self):
        print("compiling")
        time.sleep(self.settings.compiling)

    def configure(self, resources):
        text = self.settings.model_dump_json(exclude_none=True)
        advertise(self, String, "~/settings", LATCHED).publish(String(data=text))
        advertise(self, String, "/diagnostics")
        ActionServer(self, Learn, "learn", lambda goal: Learn.Result())
        if self.settings.refuse:
            raise InputError("refused on request")
        resources.callback(self.save)

    def activate(self, resources):
        subscribe(self, JointState, "joint_states", lambda _: print("heard"))
        print("active")

    def save(self):
        print("saving")
        time.sleep(self.settings.saving)
        print("saved")


if __name__ == "__main__":
    sys.exit(run(lambda: Probe("probe", ProbeSettings)))
