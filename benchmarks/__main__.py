"""Times the whole product beside its baselines, and puts the worst gap first.

python -m benchmarks [PART...] [--hours 10] [--logs 200]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import commands, kernels
from benchmarks.fleet import fleet
from benchmarks.gaps import Gap, print_gaps

# Times faster than the peer, where a job must be more than twice as fast.
LEADS = {
    ("Thesis wheel", "Streaming step"): 50,
    ("Hidden", "Streaming step"): 50,
    ("Thesis wheel", "Filtering"): 100,
    ("Hidden", "Filtering"): 100,
    ("Thesis wheel", "Switching EM iteration"): 30,
    ("Hidden", "Switching EM iteration"): 20,
    ("Plain", "Smoothing"): 10,
}


def against_peers(table: Iterator[tuple[str, Iterator[kernels.Row]]]) -> Iterator[Gap]:
    with threadpool_limits(1):
        for system, rows in table:
            for job, peer, ours, hardest, theirs, _ in rows:
                gap = Gap("Python", f"{job}, {system}", ours, "µs", baseline=peer, theirs=theirs)
                yield gap._replace(allowed=theirs / LEADS.get((system, job), 2))
                hard = f"{gap.job}, with a guard, labels and missing data"
                yield gap._replace(job=hard, ours=hardest, allowed=theirs / 2)


def nodes(folder: Path) -> Iterator[Gap]:
    gaps = folder / "nodes.json"
    subprocess.run([".ci/ros", "build"], check=True, stdout=sys.stderr)
    run = [".ci/ros", "run", "python3", "benchmarks/nodes.py", "--gaps", str(gaps)]
    subprocess.run(run, check=True, stdout=sys.stderr)
    return (Gap(*row) for row in json.loads(gaps.read_text()))


def main() -> None:
    parts: dict[str, Callable[[Path], Iterator[Gap]]] = {
        "commands": commands.everyday,
        "python": lambda _: commands.python_verbs(),
        "long": lambda folder: commands.tenfold(folder, options.hours),
        "fleet": lambda folder: fleet(folder, options.logs),
        "peers": lambda _: against_peers(kernels.main_table()),
        "sizes": lambda _: against_peers(kernels.sizes_table()),
        "nodes": nodes,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--hours", type=float, default=10.0, help="of the long log")
    parser.add_argument("--logs", type=int, default=200, help="in the fleet")
    options, gaps = parser.parse_args(), []
    for part in options.parts or parts:
        print(f"measuring {part}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            gaps += parts[part](Path(folder))
    print_gaps(gaps)


if __name__ == "__main__":
    main()
