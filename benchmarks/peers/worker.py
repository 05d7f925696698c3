"""Serves `client.py` from a peer's environment: a line of JSON in, and a line of JSON out."""

import json
import sys
import traceback
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.peers.jobs import Job, Run


def _prepared(peer: str, fields: dict[str, Any]) -> Run:
    job = Job(**fields)
    job.logs, job.held_out = (
        [(np.array(y, float), np.array(u, float)) for y, u in logs]
        for logs in (job.logs, job.held_out)
    )
    job.model = {name: np.array(value, float) for name, value in job.model.items()}
    library, name = peer.split(".")
    return getattr(import_module(f"benchmarks.peers.with_{library}"), name)(job)


def main() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr  # The peers print their progress.
    runs: dict[str, Run] = {}
    for line in sys.stdin:
        request = json.loads(line)
        peer = request["peer"]
        try:
            if "job" in request:
                runs[request["key"]] = _prepared(peer, request["job"])
            answer = vars(runs[request["key"]]())
        except Exception:
            answer = {"error": traceback.format_exc()}
        text = json.dumps(answer, default=lambda array: np.asarray(array).tolist())
        print(text, file=answers, flush=True)


if __name__ == "__main__":
    main()
