"""Start the contenders of a benchmark, each as a process of its own, and measure them."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field

from tests.daemon_process import Daemon

# OPENBLAS_CORETYPE, where a machine sets it, would hold a peer to an older processor's kernels.
_ENVIRONMENT = {name: value for name, value in os.environ.items() if "OPENBLAS" not in name}
_ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
_ENVIRONMENT |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"], "1")
# A small process in between, since a child counts its parent's memory in its own peak.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024)
"""


def usual_daemon(stack, properties, monitors, **config):
    """A daemon with the default intervals, which tests shorten. It is not yet started."""
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    daemon = Daemon(folder, properties, monitors, **config)
    del daemon.config["commit_interval"], daemon.config["snapshot_interval"]
    return daemon


def store_megabytes(daemon):
    return sum(it.stat().st_size for it in daemon.config_file.parent.glob("store.db*")) / 1e6


def start_peer(stack, module, *arguments):
    command = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
    process = stack.enter_context(subprocess.Popen(command, env=_ENVIRONMENT))
    stack.callback(process.kill)
    return process


@dataclass
class Command:
    """Arguments for Python. Calling it runs them to the end, and gives the CPU seconds."""

    arguments: list
    elapsed: list[float] = field(default_factory=list)  # of each run
    megabytes: float = 0  # the highest peak

    def __call__(self, **variables):
        command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, self.arguments)]
        printed = subprocess.check_output(command, env=_ENVIRONMENT | variables)
        seconds, elapsed, megabytes = map(float, printed.split())
        self.elapsed.append(elapsed)
        self.megabytes = max(self.megabytes, megabytes)
        return seconds
