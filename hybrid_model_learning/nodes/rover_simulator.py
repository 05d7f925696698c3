"""`rover_simulator`: publishes a simulated rover's wheels and their true modes, in real time."""

import math
import time
from typing import Any

import numpy as np
from geometry_msgs.msg import Twist, TwistStamped
from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from sensor_msgs.msg import JointState

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.msg import TrueModes
from hybrid_model_learning.nodes.kind_record import KindRecord
from hybrid_model_learning.nodes.messages import fill, make
from hybrid_model_learning.nodes.parameters import DeclaredParameters
from hybrid_model_learning.nodes.runner import RunnableNode, nothing_to_save, run
from hybrid_model_learning.nodes.simulated_run import SimulatedRun
from hybrid_model_learning.nodes.topics import advertise, subscribe
from hybrid_model_learning.settings.base import checked
from hybrid_model_learning.settings.nodes import ScheduledFault, SimulatorSettings
from hybrid_model_learning.simulation.simulator import RoverRun, RoverSimulator
from hybrid_model_learning.srv import SetFault

_SHORTEST_TICK = 0.002  # s; faster rates send several samples a tick
_LONGEST_BURST = 50  # samples, so that catching up neither floods a queue nor starves a service
_MOST_OVERSPEED = 10.0  # times the top speed; the motors saturate long before


class RoverSimulatorNode(RunnableNode):
    def __init__(self) -> None:
        super().__init__("rover_simulator")
        parameters = DeclaredParameters(self, SimulatorSettings)
        self._settings = settings = parameters.read()
        parameters.frozen = True
        self._run = SimulatedRun(settings)
        self._interval = self._run.rover.period / settings.speed
        self._truth = KindRecord(settings.truth_file, "truth_file") if settings.truth_file else None
        self._twist, self._twist_expiry = (0.0, 0.0), 0.0
        self._epoch = 0  # The stamps' origin in ns; zero until the run begins.
        self._origin = 0.0  # The same instant on the steady clock, later if the run fell behind.

    def start(self) -> None:
        settings, names = self._settings, self._run.rover.names
        with nothing_to_save():
            RoverSimulator(self._run.rover).advance((0.0, 0.0))  # Compiles the physics.
        self._state, self._command = make(JointState, name=names), make(JointState, name=names)
        self._modes = make(TrueModes, subsystems=names)
        self._states_out = advertise(self, JointState, "joint_states")
        self._commands_out = advertise(self, JointState, "wheel_commands")
        self._modes_out = advertise(self, TrueModes, "true_modes")
        if settings.drive == "cmd_vel" and settings.stamped_cmd_vel:
            subscribe(self, TwistStamped, "cmd_vel", lambda stamped: self._steer(stamped.twist))
        elif settings.drive == "cmd_vel":
            subscribe(self, Twist, "cmd_vel", self._steer)
        self.create_service(SetFault, "set_fault", self._set_fault)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(max(self._interval, _SHORTEST_TICK), self._tick, clock=steady)
        self.get_logger().info(f"{len(names)} wheels at {self._run.rover.rate:g} Hz")

    def close(self) -> None:
        if self._truth:
            self._truth.write()
        if self.finished:  # The last samples must not die with the process.
            for publisher in (self._states_out, self._commands_out, self._modes_out):
                publisher.wait_for_all_acked(Duration(seconds=2))

    def _tick(self) -> None:
        now = time.monotonic()
        if not self._epoch:
            if self._states_out.get_subscription_count() >= self._settings.wait_for_subscribers:
                self._epoch, self._origin = time.time_ns() // 1000 * 1000, now
            else:
                waiting = f"waiting for {self._settings.wait_for_subscribers} subscribers"
                self.get_logger().info(f"{waiting} of joint_states", throttle_duration_sec=10)
            return
        due = round((now - self._origin) / self._interval) - self._run.samples
        count = int(min(due, _LONGEST_BURST, self._run.length - self._run.samples))
        # After a pause or on a slow machine, run late rather than race to catch up.
        self._origin += max(0.0, (due - _LONGEST_BURST) * self._interval - 1.0)
        if count > 0:
            twist = self._twist if now < self._twist_expiry else (0.0, 0.0)
            self._publish(self._run.advance(count, twist))
        self.finished = self._run.samples >= self._run.length

    def _publish(self, samples: RoverRun) -> None:
        for k in np.flatnonzero(samples.arrived).tolist():
            stamp = self._stamp(samples.time[k])
            fill(
                self._state,
                header=stamp,
                position=samples.position[k],
                velocity=samples.velocity[k],
                effort=samples.current[k],
            )
            fill(self._command, header=stamp, velocity=samples.command[k])
            fill(self._modes, header=stamp, kinds=samples.modes[k], soft_ground=samples.ground[k])
            self._commands_out.publish(self._command)
            self._states_out.publish(self._state)
            self._modes_out.publish(self._modes)
            if self._truth:
                self._truth.add(stamp, samples.names, samples.modes[k].tolist())

    def _stamp(self, seconds: float) -> int:
        return self._epoch + round(float(seconds) * 1e6) * 1000

    def _steer(self, twist: Twist) -> None:
        speed, turn = twist.linear.x, twist.angular.z
        if not (math.isfinite(speed) and math.isfinite(turn)):
            self.get_logger().warning(
                "dropped a cmd_vel that is not finite", throttle_duration_sec=5
            )
            return
        most = _MOST_OVERSPEED * self._run.rover.top_speed
        most_turn = 2 * most / self._run.rover.track
        self._twist = min(max(speed, -most), most), min(max(turn, -most_turn), most_turn)
        self._twist_expiry = time.monotonic() + self._settings.cmd_vel_timeout

    def _set_fault(self, request: Any, response: Any) -> Any:
        try:
            if request.fault == "none":
                self._run.end_faults(request.wheel)
            else:
                given = {
                    name: getattr(request, name) for name in request.get_fields_and_field_types()
                }
                self._run.add_fault(checked(ScheduledFault, given | {"start": self._run.time}))
        except InputError as error:
            return fill(response, success=False, message=error)
        # Midway between two samples, which the stamps' jitter never reaches.
        stamp = self._stamp(self._run.time + self._run.rover.period / 2)
        return fill(response, success=True, stamp=stamp)


def main() -> int:
    return run(RoverSimulatorNode)
