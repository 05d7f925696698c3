"""Input past a limit is refused at once, in a process with little memory and time."""

import json
import subprocess
import sys

import pytest

CAPPED = """
import contextlib, io, json, resource, sys
from hybrid_model_learning.cli.main import main
import hybrid_model_learning.pipeline.runs
resource.setrlimit(resource.RLIMIT_DATA, (1500 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
answers = {}
for name, arguments in json.load(sys.stdin).items():
    with contextlib.redirect_stderr(io.StringIO()) as error:
        answers[name] = main(arguments), error.getvalue()
print(json.dumps(answers))
"""
MODEL = "format: 1\nsubsystems:\n  s:\n    signals: {outputs: [y]}\n    automaton: %s\n"
BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
WHEEL = "{current: y, velocity: y}"
FILES = {
    "deep": "[" * 100_000,
    "large": "#" * (33 * 2**20),
    "aliases": BOMB,
    "regimes": MODEL % f"{{regimes: [{'{R: 1}, ' * 5000}]}}",
    "states": MODEL
    % f"{{states: [{', '.join(f'x{n}' for n in range(5000))}], regimes: [{{R: 1}}]}}",
    "subsystems": f"subsystems: {{{', '.join(f'w{n}: {WHEEL}' for n in range(5000))}}}",
    "wide": ",".join(f"c{n}" for n in range(20_000)) + "\n" + ",".join("1" * 20_000) + "\n",
    "log": "time,y\n" + "".join(f"{n},{n % 7}\n" for n in range(100)),
}
LEARN = ["learn", "log", "--output", "y"]
CASES = {
    "modes": ([*LEARN, "--modes", "129"], "128"),
    "states": ([*LEARN, "--states", "17"], "16"),
    "regions": ([*LEARN, *(f"--guard=y>{n}" for n in range(70))], "64 regions"),
    "nested model": (["estimate", "deep", "log"], "nest"),
    "large model": (["estimate", "large", "log"], "larger than"),
    "aliased model": (["estimate", "aliases", "log"], "aliases"),
    "model's regimes": (["estimate", "regimes", "log"], "128"),
    "model's states": (["estimate", "states", "log"], "16"),
    "nested config": (["learn", "log", "--config", "deep"], "nest"),
    "config's subsystems": (["learn", "log", "--config", "subsystems"], "256"),
    "columns": (["learn", "wide"], "10"),
    "large labels": ([*LEARN, "--labels", "endless"], "limit"),
}


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    with (folder / "endless").open("w") as sparse:
        sparse.write("mode\n" + "idle\n" * 300_000)
        sparse.truncate(2**32)
    commands = json.dumps(
        {name: [*arguments, "--out", "out"] for name, (arguments, _) in CASES.items()}
    )
    done = subprocess.run(
        [sys.executable, "-c", CAPPED], input=commands, cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert not (folder / "out").exists()
    return json.loads(done.stdout)


@pytest.mark.parametrize("case", CASES)
def test_a_limit_gives_a_refusal(answers, case):
    code, error = answers[case]
    assert code == 2
    assert CASES[case][1] in error.splitlines()[-1]
