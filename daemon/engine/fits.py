"""Run fits, in place or in a subprocess that can be killed."""

import math
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NamedTuple

from furnacewatch.connectors.packing import pack, unpack
from furnacewatch.daemon.config.settings import MonitorSettings
from furnacewatch.daemon.engine.watcher import CannotFitError, watcher_type

# An idle fit process holds scikit-learn or JAX in memory, so it ends after this long.
_IDLE_SECONDS = 120


class Job(NamedTuple):
    settings: MonitorSettings
    training: bytes
    seed: int


class Outcome(NamedTuple):
    model: bytes | None
    problem: str = ""


def run_fit(job: Job) -> Outcome:
    kind = watcher_type(job.settings.kind)
    try:
        training: object = unpack(job.training, kind.training_type)
        return Outcome(pack(kind.fit(job.settings, training, job.seed)))
    except CannotFitError as error:
        return Outcome(None, str(error))
    except Exception as error:
        return Outcome(None, f"the fit raised {type(error).__name__}: {error}")


class Fitter:
    """Fits at once, in this thread."""

    def submit(self, job: Job) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        future.set_result(run_fit(job))
        return future

    def allow(self, seconds: float) -> None:
        """Say how long fits may hold up this thread, until the next call."""

    def has_time(self) -> bool:
        """If not, a fit should be submitted later."""
        return True

    def close(self) -> None:
        """Abandon unfinished fits. Each is part of its asset's state, and starts again from it."""


class PacedFitter(Fitter):
    """Leaves time for other work, since thousands of assets may warm up together."""

    def __init__(self) -> None:
        self._seconds = self._deadline = math.inf

    def submit(self, job: Job) -> Future[Outcome]:
        self._deadline = min(self._deadline, time.monotonic() + self._seconds)
        return super().submit(job)

    def allow(self, seconds: float) -> None:
        """They count from the next fit, and take in what is done between the fits."""
        self._seconds, self._deadline = seconds, math.inf

    def has_time(self) -> bool:
        return time.monotonic() < self._deadline


class SubprocessFitter(Fitter):
    """Fits one job at a time in a child process."""

    def __init__(self) -> None:
        self._queue = ThreadPoolExecutor(1, thread_name_prefix="fit")
        self._child: tuple[BaseProcess, Connection] | None = None
        self._closed = False

    def submit(self, job: Job) -> Future[Outcome]:
        return self._queue.submit(self._run, job)

    def close(self) -> None:
        self._closed = True
        self._queue.shutdown(wait=False, cancel_futures=True)
        if child := self._child:
            child[0].kill()

    def _run(self, job: Job) -> Outcome:
        process, pipe = self._child = self._child or _start_child()
        timeout = job.settings.fit_timeout.total_seconds()
        try:
            if self._closed:
                raise EOFError
            pipe.send(job)
            if pipe.poll(timeout):
                outcome: Outcome = pipe.recv()
                return outcome
        except (EOFError, OSError):
            process.join(1)
        exit_code, self._child = process.exitcode, None
        process.kill()
        process.join()
        pipe.close()
        if exit_code == 0 and not self._closed:
            return self._run(job)  # it had ended for want of work
        if exit_code is None:
            return Outcome(None, f"the fit was stopped after {timeout:g} s")
        return Outcome(None, f"the fit process died with exit code {exit_code}")


def _start_child() -> tuple[BaseProcess, Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,), name="fit", daemon=True)
    process.start()
    theirs.close()
    return process, ours


def _serve(pipe: Connection) -> None:
    # A signal to the whole process group must not turn into a failed fit.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    stand_back()
    with suppress(EOFError, OSError):  # the daemon has gone
        while pipe.poll(_IDLE_SECONDS):
            pipe.send(run_fit(pipe.recv()))


def stand_back() -> None:
    """Make this child process give way to ingestion, and end with its parent."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if hasattr(os, "nice"):  # Windows has none
        os.nice(5)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        os._exit(1)
