"""Free runs on held-out data: the default model against the best single linear model.

python -m benchmarks.predict [CASE ...]
"""

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter

import hybrid_model_learning as hml
from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.simulation.motor import Motor, step_responses
from hybrid_model_learning.telemetry.tables import read_table

Signals = dict[str, Floats]
ORDERS = (1, 2, 3, 4, 6)
MOTORS = {
    "motor": Motor(),
    "quiet motor": Motor(noise=0.0005),
    "noisy motor": Motor(noise=0.02),
    "light friction": Motor(friction=0.5, breakaway=0.6),
    "slow samples": Motor(period=0.05),
    "fast samples": Motor(period=0.002),
}


class Case(NamedTuple):
    name: str
    outputs: tuple[str, ...]
    cause: str
    training: Signals
    held_out: Signals


def cases() -> Iterator[Case]:
    for seed, (name, motor) in enumerate(MOTORS.items()):
        runs = [step_responses(motor, 6000, 2 * seed + part) for part in (0, 1)]
        yield Case(name, ("velocity",), "voltage", *runs)
        if not seed:
            yield Case("motor with current", ("velocity", "current"), "voltage", *runs)
    path = Path(os.environ.get("HML_DATA", "../shared/data")) / "pick-and-place" / "head.csv"
    if not path.exists():
        print("pick-and-place is skipped: set HML_DATA to the folder of real logs")
        return
    table = read_table(path)
    for name, training, held_out in (
        ("pick-and-place, last third", slice(4000), slice(4000, None)),
        ("pick-and-place, last half", slice(3000), slice(3000, None)),
        ("pick-and-place, first third", slice(2000, None), slice(2000)),
    ):
        parts = [{s: table.numbers(s)[rows] for s in "uy"} for rows in (training, held_out)]
        yield Case(name, ("y",), "u", *parts)


def linear_run(theta: Floats, u: Floats) -> Floats:
    """y = offset + B(z)/A(z) u, from the steady state of the first input, as `predict` starts."""
    order = len(theta) // 2 - 1
    a, b = np.append(1.0, theta[:order]), theta[order:-1]
    rest = u[0] * b.sum() / a.sum()
    return np.nan_to_num(lfilter(b, a, u - u[0]) + rest + theta[-1], nan=1e6).clip(-1e6, 1e6)


def linear_fits(case: Case, output: str) -> Iterator[float]:
    """For each order: least squares one step ahead, and then on the error of the free run."""
    u, y = case.training[case.cause], case.training[output]
    for order in ORDERS:
        columns = [-np.roll(y, k) for k in range(1, order + 1)]
        columns += [*(np.roll(u, k) for k in range(order + 1)), np.ones(len(u))]
        theta = np.linalg.lstsq(np.column_stack(columns)[order:], y[order:], rcond=None)[0]
        theta[-1] /= 1 + theta[:order].sum()
        polished = least_squares(lambda t: linear_run(t, u) - y, theta, x_scale="jac", max_nfev=60)
        for each in (theta, polished.x):
            error = case.held_out[output] - linear_run(each, case.held_out[case.cause])
            yield float(1 - np.sqrt(np.mean(error**2)) / case.held_out[output].std())


def best_linear_fit(case: Case, output: str) -> float:
    """Chosen with hindsight, on the held-out data."""
    with np.errstate(all="ignore"):
        return max(linear_fits(case, output))


def learned(case: Case) -> "hml.Model":
    outputs = {name: case.training[name] for name in case.outputs}
    return hml.learn(outputs, {case.cause: case.training[case.cause]}).model


def fits(case: Case, model: "hml.Model") -> dict[str, dict[str, float]]:
    outputs = {name: case.held_out[name] for name in case.outputs}
    prediction = hml.predict(model, {case.cause: case.held_out[case.cause]}, outputs=outputs)
    return prediction.summary["outputs"]


def main() -> None:
    print(
        f"{'case':<28} {'output':<9} {'fit':>7} {'linear':>7} {'in band':>8} {'learn':>7} predict"
    )
    for case in (case for case in cases() if case.name in (sys.argv[1:] or [case.name])):
        start = time.process_time()
        model = learned(case)
        middle = time.process_time()
        found = fits(case, model)
        seconds = f"{middle - start:5.1f} s {time.process_time() - middle:5.2f} s"
        for output, fit in found.items():
            shares = f"{fit['fit']:7.1%} {best_linear_fit(case, output):7.1%} {fit['in_band']:8.0%}"
            print(f"{case.name:<28} {output:<9} {shares} {seconds}", flush=True)


if __name__ == "__main__":
    main()
