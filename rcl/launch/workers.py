"""Run a sweep's jobs side by side, in one process for each slot."""

import io
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TextIO

from rcl.base.errors import DivergedError, Interrupted, RclError, UserError
from rcl.base.signals import deferred_signals
from rcl.config.schema import Config
from rcl.launch.job import attempt_job, tell_failure
from rcl.launch.job_callbacks import JobCallbacks
from rcl.launch.slots import Slot, placed
from rcl.launch.tally import Tally

SAVING_SECONDS = 60


def stop_when_cut(lifeline: Connection) -> None:
    """The sweep holds the other end, which closes however that process ends.

    The worker signals itself, since on Windows a signal from outside kills it unsaved.
    """

    def watch() -> None:
        wait([lifeline])
        signal.raise_signal(signal.SIGTERM)
        if sweep := multiprocessing.parent_process():
            sweep.join()
            time.sleep(SAVING_SECONDS)  # nobody is left to end a job that never gets to save
            os._exit(128 + signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


class Worker:
    """Its process serves job after job, so that torch is imported once."""

    def __init__(self, slot: Slot) -> None:
        context = multiprocessing.get_context("spawn")
        self.slot = slot
        self.pipe, far_end = context.Pipe()
        held_end, self.lifeline = context.Pipe(duplex=False)
        self.process = context.Process(target=serve, args=(far_end, held_end))
        self.process.start()
        far_end.close()
        held_end.close()

    def start(self, config: Config, label: str) -> None:
        self.config = config | placed(config, self.slot)
        with suppress(OSError):  # a dead process shows when its answer is read
            self.pipe.send((self.config, label))

    def dismiss(self) -> None:
        self.pipe.close()
        self.process.join()
        self.lifeline.close()

    def death(self) -> RclError:
        self.process.join()
        failure = RclError(
            f"Its process died with status {self.process.exitcode}, most often for lack of memory. "
            "Lower jobs_per_device."
        )
        return tell_failure(self.config, failure)


def may_break_process(failure: BaseException | None) -> bool:
    """After a fatal CUDA error, every later use of the GPU in that process fails too."""
    return failure is not None and not isinstance(failure, UserError | DivergedError)


def run_in_workers(
    configs: Sequence[Config],
    slots: Sequence[Slot],
    tally: Tally,
    until: float = math.inf,
    callbacks: JobCallbacks | None = None,
) -> None:
    """A process that dies or may be broken costs its own job, and is replaced.

    When `time.monotonic` reaches `until`, the running jobs save and stop.
    """
    devices = ", ".join(dict.fromkeys(slot["device"] for slot in slots))
    print(f"{len(slots)} job{'s' * (len(slots) > 1)} at a time, on {devices}.")
    waiting = deque(enumerate(configs, start=1))
    numbers: dict[Worker, int] = {}

    def count(worker: Worker, failure: BaseException | None) -> None:
        tally.count(failure)
        if callbacks:
            callbacks.ended(numbers[worker] - 1, failure)

    with deferred_signals() as signals:
        idle = [Worker(slot) for slot in slots]
        busy: dict[Any, Worker] = {}
        try:
            while (waiting or busy) and not signals and time.monotonic() < until:
                while idle and waiting:
                    worker, (number, config) = idle.pop(0), waiting.popleft()
                    numbers[worker] = number
                    if callbacks:
                        callbacks.started(number - 1)
                    worker.start(config, f"[{number}/{len(configs)}] ")
                    busy[worker.pipe] = worker
                for pipe in wait(list(busy), timeout=0.2):
                    worker = busy.pop(pipe)
                    try:
                        failure = worker.pipe.recv()
                    except (EOFError, OSError):
                        if not signals:
                            count(worker, worker.death())
                            idle += [Worker(worker.slot)] if waiting else []
                    else:
                        count(worker, failure)
                        if may_break_process(failure):
                            worker.dismiss()
                            idle += [Worker(worker.slot)] if waiting else []
                        else:
                            idle.append(worker)
        finally:
            for worker in busy.values():
                worker.lifeline.close()  # it saves, and stops
            for worker in (*idle, *busy.values()):
                worker.dismiss()


def serve(pipe: Connection, lifeline: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the sweep passes it on
    stop_when_cut(lifeline)
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    with suppress(EOFError, ConnectionError, Interrupted):
        while True:
            config, label = pipe.recv()
            with redirect_stdout(Labelled(sys.stdout, label)):
                pipe.send(attempt_job(config))


class Labelled(io.TextIOBase):
    """Passes whole lines on, each behind its job's label."""

    def __init__(self, output: TextIO, label: str) -> None:
        self.output, self.label, self.unfinished = output, label, ""
        if isinstance(output, io.TextIOWrapper):
            output.reconfigure(errors="backslashreplace")

    def write(self, text: str) -> int:
        *lines, self.unfinished = (self.unfinished + text).split("\n")
        self.output.write("".join(f"{self.label}{line}\n" for line in lines if line.strip()))
        self.output.flush()
        return len(text)
