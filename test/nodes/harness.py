"""Starts nodes as processes and talks to them. Every wait is for an event, with a time limit."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import rclpy
import yaml
from launch_files import read_launch
from lifecycle_msgs.srv import ChangeState, GetState
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile
from rclpy.signals import SignalHandlerOptions

from hybrid_model_learning.nodes.messages import make

INSTALL_SPACE = Path(os.environ["HML_INSTALL_SPACE"])
EXECUTABLES = INSTALL_SPACE / "lib" / "hybrid_model_learning"
SHARE = INSTALL_SPACE / "share" / "hybrid_model_learning"
PATIENCE = 90.0  # s: a first start compiles kernels, on a busy machine


def cpu_seconds(pid):
    """Of all its threads, to the nanosecond."""
    return time.clock_gettime((~pid << 3) | 2)


def megabytes(pid, field="VmRSS"):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


class Process:
    """Leads a session of its own, by which its children are found after it has gone."""

    def __init__(self, command, log, environment):
        self._log = log
        self.judged = False  # Its end has been checked, or was brought about on purpose.
        with log.open("w") as file:
            self.popen = subprocess.Popen(
                [str(part) for part in command],
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=subprocess.STDOUT,
                env=environment,
                cwd=log.parent,
                text=True,
                start_new_session=True,
            )
        self.pid = self.popen.pid

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def type(self, line):
        print(line, file=self.popen.stdin, flush=True)

    def children(self):
        """The ids of the other live processes of its session."""
        found = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                state, _, _, session = stat.read_text().rpartition(")")[2].split()[:4]
                if int(session) == self.pid and state != "Z":
                    found.append(int(stat.parent.name))
        return [pid for pid in found if pid != self.pid]

    def stop(self, *signals):
        """Sends SIGINT, or the signals given, and expects a clean exit."""
        for number in signals or [signal.SIGINT]:
            self.popen.send_signal(number)
        return self.expect_exit(timeout=20)

    def expect_exit(self, code=0, timeout=PATIENCE):
        """Asserts the exit code, no traceback and no orphan. Returns the output."""
        self.judged = True
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(timeout)
        assert self.popen.returncode == code, f"exit {self.popen.returncode}:\n{self.output}"
        assert "Traceback" not in self.output, self.output
        self.expect_no_orphan()
        return self.output

    def expect_no_orphan(self, timeout=3):
        deadline = time.monotonic() + timeout
        while self.children():
            assert time.monotonic() < deadline, f"orphans: {self.children()}"
            time.sleep(0.02)

    def kill(self):
        """`kill -9` of this process alone."""
        self.judged = True
        self.popen.kill()
        self.popen.wait()

    def sweep(self):
        self.kill()
        self.popen.stdin.close()
        for pid in self.children():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


class Ros:
    """A node of the test's own, in a domain and with a home folder of the test's own."""

    def __init__(self, folder, domain, quiet=False):
        self.folder, self.processes, self._quiet = folder, [], quiet
        self.environment = os.environ | {
            "ROS_DOMAIN_ID": str(domain),
            "ROS_HOME": str(folder / "ros_home"),
            "XDG_STATE_HOME": str(folder / "state_home"),
            "OPENBLAS_NUM_THREADS": "1",
            "PYTHONUNBUFFERED": "1",
        }
        context = rclpy.Context()
        rclpy.init(
            args=["--ros-args", "--disable-external-lib-logs"],
            context=context,
            domain_id=domain,
            signal_handler_options=SignalHandlerOptions.NO,
        )
        self.node = rclpy.create_node("test", context=context)
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self.node)
        self._clients = {}
        self._cleanup = ExitStack()
        for release in (context.shutdown, self.node.destroy_node, self._executor.shutdown):
            self._cleanup.callback(release)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._cleanup:
            for process in self.processes:
                if not process.judged:
                    process.stop()

    def run(self, *command):
        log = self.folder / f"{len(self.processes)}-{Path(command[0]).name}.log"
        process = Process(command, log, self.environment)
        self.processes.append(process)
        self._cleanup.callback(process.sweep)
        if not self._quiet:
            self._cleanup.callback(lambda: print(f"--- {log.name}\n{process.output}"))
        return process

    def start(self, executable, parameters=None, *, namespace="", remap=(), files=(), ros_args=()):
        """Starts an installed executable by name, or a Python file by its Path."""
        if parameters:
            files = [*files, self._parameter_file(parameters)]
        rules = [*([("__ns", "/" + namespace.lstrip("/"))] if namespace else []), *remap]
        is_script = isinstance(executable, Path)
        return self.run(
            *([sys.executable, executable] if is_script else [EXECUTABLES / executable]),
            "--ros-args",
            *(part for file in files for part in ("--params-file", file)),
            *(part for old, new in rules for part in ("-r", f"{old}:={new}")),
            *ros_args,
        )

    def launch(self, name, only=None, **arguments):
        """Starts the nodes of an installed launch file, and returns them by executable."""
        nodes = read_launch(SHARE / "launch" / name, SHARE, arguments).nodes
        return {n.executable: self.start_as(n) for n in nodes if not only or n.executable in only}

    def start_as(self, node, executable=None):
        """Starts one node of `read_launch`, or another executable in its place."""
        files = [p if isinstance(p, Path) else self._parameter_file(p) for p in node.parameters]
        remap = [("__node", node.name), *node.remaps]
        return self.start(
            executable or node.executable, namespace=node.namespace, remap=remap, files=files
        )

    def until(self, condition, what="the condition", timeout=PATIENCE):
        """Spins until `condition()` is true, and returns it. A node's crash ends the wait."""
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
            for process in self.processes:
                assert process.judged or not process.popen.poll(), process.output
            self._executor.spin_once(timeout_sec=0.02)
        return result

    def until_output(self, process, text):
        self.until(lambda: text in process.output, repr(text))

    def listen(self, kind, topic, qos=None):
        """A list that grows by each message heard while the test waits. Reliable by default."""
        heard = []
        self.node.create_subscription(kind, topic, heard.append, qos or QoSProfile(depth=10_000))
        return heard

    def next(self, heard, matching=lambda _: True, timeout=PATIENCE):
        """The first matching message that a `listen` list gains from now on."""
        seen = len(heard)

        def found():
            nonlocal seen
            fresh, seen = heard[seen:], len(heard)
            return next((message for message in fresh if matching(message)), None)

        return self.until(found, "a matching message", timeout)

    def publisher(self, kind, topic, qos=None, subscribers=1):
        """A publisher, once it has that many subscribers."""
        publisher = self.node.create_publisher(kind, topic, qos or QoSProfile(depth=1000))
        self.until(lambda: publisher.get_subscription_count() >= subscribers, f"{topic}'s readers")
        return publisher

    def result(self, future, what="a reply", timeout=PATIENCE):
        self.until(future.done, what, timeout)
        return future.result()

    def call(self, kind, service, **fields):
        """Calls a service. The fields are those of `messages.fill`."""
        if service not in self._clients:
            self._clients[service] = self.node.create_client(kind, service)
        client = self._clients[service]
        self.until(client.service_is_ready, service)
        return self.result(client.call_async(make(kind.Request, **fields)), service)

    def state(self, node):
        return self.call(GetState, f"{node}/get_state").current_state.label

    def transition(self, node, label=None, number=0):
        transition = type(ChangeState.Request().transition)(id=number, label=label or "")
        return self.call(ChangeState, f"{node}/change_state", transition=transition).success

    def _parameter_file(self, parameters):
        path = self.folder / f"parameters-{len(list(self.folder.glob('parameters-*')))}.yaml"
        plain = {k: str(v) if isinstance(v, Path) else v for k, v in parameters.items()}
        path.write_text(yaml.safe_dump({"/**": {"ros__parameters": plain}}))
        return path
