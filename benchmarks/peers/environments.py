"""The peers' own virtual environments. `python -m benchmarks.peers` makes them."""

import subprocess
import sys
from pathlib import Path

_ROOT = Path(__file__).parents[2]

# Each environment's pip commands. ssm needs an old numpy, and builds against it.
INSTALLS = {
    "peers": ["dynamax==1.0.3 filterpy>=2 statsmodels>=0.15"],
    "ssm": [
        "numpy==1.23.5 scipy==1.10.1 autograd==1.5 scikit-learn==1.3.2 Cython==0.29.37 "
        "numba matplotlib seaborn tqdm future setuptools wheel",
        "--no-build-isolation --no-deps ssm==0.0.1",
    ],
}


def interpreter(environment: str) -> Path:
    """The environment's Python, set up on first use."""
    folder = _ROOT / f".venv-{environment}"
    python, stamp, wanted = folder / "bin/python", folder / "installed", repr(INSTALLS[environment])
    if not (stamp.exists() and stamp.read_text() == wanted):
        print(f"Setting up {folder.name}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for arguments in INSTALLS[environment]:
            subprocess.run([python, "-m", "pip", "install", "-q", *arguments.split()], check=True)
        stamp.write_text(wanted)
    return python
