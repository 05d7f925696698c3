"""The other processes of the nodes' benchmark: `relay`, `loop` and `requester`."""

import sys
import time
from contextlib import suppress

import rclpy
from hybrid_model_learning.action import Learn
from rclpy.action import ActionClient
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import JointState

from hybrid_model_learning.nodes.topics import SENSOR, STREAM


def relay() -> None:
    """The plainest rclpy node that passes the same messages on."""
    node = rclpy.create_node("relay")
    publisher = node.create_publisher(JointState, "relayed", STREAM)
    node.create_subscription(JointState, "to_relay", publisher.publish, SENSOR)
    rclpy.spin(node)


def loop() -> None:
    """Prints when a 100 Hz loop was due, and how late it woke."""
    due = time.time()
    while rclpy.ok():
        due = max(due + 0.01, time.time())
        time.sleep(max(due - time.time(), 0))
        print(due, time.time() - due)


def requester() -> None:
    """Keeps the learner's worker fitting."""
    node = rclpy.create_node("requester")
    client = ActionClient(node, Learn, "learn")
    client.wait_for_server()
    while rclpy.ok():
        goal = client.send_goal_async(Learn.Goal())
        rclpy.spin_until_future_complete(node, goal)
        if goal.done() and goal.result().accepted:
            rclpy.spin_until_future_complete(node, goal.result().get_result_async())


if __name__ == "__main__":
    rclpy.init()
    with suppress(KeyboardInterrupt, ExternalShutdownException, RuntimeError):
        {"relay": relay, "loop": loop, "requester": requester}[sys.argv[1]]()
