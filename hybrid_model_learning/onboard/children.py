"""Child processes that yield to the rover's own work, and never outlive their node."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence

_NICENESS = 10
_ONE_THREAD = ("HML_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# The parent holds the other end of standard input, and the kernel closes that however it dies.
_PROGRAM = f"""
import os, sys, threading
os.nice({_NICENESS})
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
sys.path[:] = {{path!r}}
from {{module}} import child_main
child_main(*sys.argv[1:])
"""


class Child:
    """Runs `child_main(*descriptors, *words)` of a module."""

    def __init__(self, module: str, descriptors: Sequence[int], *words: str) -> None:
        program = _PROGRAM.format(module=module, path=sys.path)
        # Ctrl-C reaches the whole process group. The child inherits this mask, and so ignores it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-c", program, *map(str, descriptors), *words],
                stdin=subprocess.PIPE,
                pass_fds=descriptors,
                env=os.environ | dict.fromkeys(_ONE_THREAD, "1"),
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        if self.process.stdin:
            self.process.stdin.close()
