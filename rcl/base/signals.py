"""Hold Ctrl-C and SIGTERM back until the run has saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from rcl.base.errors import Interrupted

STOPPING = ("SIGINT", "SIGTERM", "SIGBREAK")  # the last is Ctrl-Break, on Windows


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields the signals received so far, and raises the first when the block has ended."""
    received: list[int] = []

    def note(number: int, frame: FrameType | None) -> None:
        received.append(number)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a further Ctrl-C does not wait

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in STOPPING if hasattr(signal, name)] * in_main_thread
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        raise Interrupted(received[0])
