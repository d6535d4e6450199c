"""Stop a worker when its sweep asks for that, or is gone."""

import multiprocessing
import os
import signal
import threading
import time
from multiprocessing.connection import Connection, wait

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
