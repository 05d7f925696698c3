"""Sets up the peers' environments. A benchmark also does so when it first needs one."""

from benchmarks.peers.environments import INSTALLS, interpreter

for environment in INSTALLS:
    print(interpreter(environment))
