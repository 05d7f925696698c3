"""A disk that is really full: a small file system, mounted for this test's processes alone."""

import json
import subprocess
import sys

import pytest

ON_A_SMALL_DISK = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=8m disk "$0" && "$@"']
RUN = """
import contextlib, json, pathlib, sys
from hybrid_model_learning.cli.main import main
from hybrid_model_learning.pipeline.interview import Interview
from hybrid_model_learning.pipeline.questions import Asking

disk, log = map(pathlib.Path, sys.argv[1:])
out = disk / "out"
learn = ["learn", str(log), "--out", str(out)]
files = lambda: {path.name: hash(path.read_bytes()) for path in out.iterdir()}
with contextlib.redirect_stdout(sys.stderr):
    found = {"first": main(learn)}
    interview = Interview(out, Asking())
    first, second = interview.questions(2)
    interview.answer(first, "saved")
    before = files()
    with contextlib.suppress(OSError), open(disk / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    try:
        interview.answer(second, "refused")
    except OSError as error:
        found["answer"] = error.strerror
    found |= {"full": main(learn), "unharmed": files() == before}
    simulate = ["simulate", "healthy", "--storage", "sqlite3", "--out", str(disk / "bag")]
    found["simulate"] = main(simulate)
    (disk / "filler").unlink()
    found |= {"freed": main(learn), "answers": (out / "answers.csv").read_text()}
print(json.dumps(found))
"""


def test_a_full_disk_is_named_and_loses_no_result_or_answer(hml, tmp_path):
    disk, log = tmp_path / "disk", tmp_path / "log"
    disk.mkdir()
    if subprocess.run([*ON_A_SMALL_DISK, disk, "true"], capture_output=True).returncode:
        pytest.skip("mounting a file system needs root")
    hml("simulate", "sticking", "--rover", "small", "--duration", 120, "--out", log)
    run = [*ON_A_SMALL_DISK, disk, sys.executable, "-c", RUN, disk, log]
    done = subprocess.run(run, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    assert "error: [Errno 28] No space left on device" in done.stderr
    found = json.loads(done.stdout)
    answers = found.pop("answers")
    assert ("saved" in answers, "refused" in answers) == (True, False)
    expected = {"first": 0, "full": 2, "unharmed": True, "simulate": 2, "freed": 0}
    assert found == expected | {"answer": "No space left on device"}
