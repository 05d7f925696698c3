"""`hml doctor`: checks the install, and compiles the kernels so that no later run waits."""

import os
import platform
import sys
import time
from collections.abc import Callable
from importlib import import_module
from tempfile import TemporaryDirectory

from hybrid_model_learning.cli.terminal import show
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.settings.doctor import DoctorSettings

_LIBRARIES = (
    "numpy",
    "scipy",
    "numba",
    "pydantic",
    "yaml",
    "rosbags.typesys",
    "duckdb",
    "jinja2",
    "scs",
    "threadpoolctl",
    "lz4",
)
_NODES = ("mode_estimator", "model_learner", "operator_console", "rover_simulator")


def run(settings: DoctorSettings) -> int:
    show(f"ok    Python {platform.python_version()}: {sys.executable}")
    passed = all(
        _check(name, check)
        for name, check in (
            ("libraries", _libraries),
            ("the estimator's kernels", _warm("estimator")),
            ("the learner's kernels", _warm("learner", "worker")),
            ("a simulated stall", _trial),
        )
    )
    has_ros = _check("ROS 2 nodes", _nodes, "FAIL" if settings.ros else "skip")
    if has_ros:
        passed &= _check("state folder", _state_folder)
    return int(not passed or (settings.ros and not has_ros))


def _check(name: str, check: Callable[[], str], failure: str = "FAIL") -> bool:
    try:
        found = check()
    except Exception as error:  # A broken install can raise anything.
        show(f"{failure}  {name}: {(str(error).splitlines() or [repr(error)])[0]}")
        return False
    show(f"ok    {name}: {found}")
    sys.stdout.flush()
    return True


def _libraries() -> str:
    versions = {name: getattr(import_module(name), "__version__", "") for name in _LIBRARIES}
    return ", ".join(f"{name} {version}" for name, version in versions.items() if version)


def _warm(*parts: str) -> Callable[[], str]:
    def warm() -> str:
        began, warm_up = time.monotonic(), import_module("hybrid_model_learning.onboard.warm_up")
        for part in parts:
            getattr(warm_up, f"warm_{part}")()
        return f"ready in {time.monotonic() - began:.1f} s"

    return warm


def _trial() -> str:
    from hybrid_model_learning import api
    from hybrid_model_learning.simulation.scenarios import simulate_rover
    from hybrid_model_learning.wheels.kinds import KINDS

    drive = simulate_rover("stalled", duration=120)
    result = api.learn(current=drive.current, velocity=drive.velocity, period=drive.period)
    stalls = (drive.modes == KINDS.index("stalled")).any(axis=0).tolist()
    if "stalled" not in list(result.model.subsystems.values())[stalls.index(True)].names:
        raise InputError("not found on the right wheel, so the kernels compute wrongly here")
    with TemporaryDirectory() as folder:  # These have kernels of their own.
        result.save(folder)
    api.predict(result.model, velocity=drive.velocity)
    motor = api.learn(drive.velocity[:500, 0], drive.current[:500, 0], states=0)
    api.predict(motor.model, drive.current[:500, 0])
    return "found on the right wheel"


def _nodes() -> str:
    try:
        for node in _NODES:
            import_module(f"hybrid_model_learning.nodes.{node}")
    except ImportError as error:
        raise InputError(f"{error}; build with colcon, and source the workspace") from None
    return os.environ.get("ROS_DISTRO") or "they can be imported"


def _state_folder() -> str:
    from hybrid_model_learning.onboard.store import state_folder

    folder = state_folder("", "/")
    assert folder
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not writable; set the parameter state_dir")
    return str(folder)
