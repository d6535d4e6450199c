"""Decompress DICOM pixels with GDCM in another process, as it aborts on some damaged files."""

import os
import pickle
import sys
import threading
import weakref
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

of_thread = threading.local()


class Decoder:
    """It ends with the thread that started it."""

    def __init__(self) -> None:
        command = [sys.executable, "-P", __file__]
        self.process: Any = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
        self.parent = os.getpid()
        weakref.finalize(self, stop, self.process, self.parent)


def stop(process: Any, parent: int) -> None:
    if os.getpid() == parent:
        with suppress(OSError), process:
            process.kill()


def decompressed(file: str) -> Any:
    """The stored pixels, as an array."""
    decoder = getattr(of_thread, "decoder", None)
    if decoder is None or decoder.parent != os.getpid():
        decoder = Decoder()
    of_thread.decoder = None  # until it has answered
    try:
        pickle.dump(os.path.abspath(file), decoder.process.stdin)  # noqa: PTH100
        decoder.process.stdin.flush()
        answer = pickle.load(decoder.process.stdout)
    except (EOFError, OSError, pickle.UnpicklingError):
        raise ValueError("its compressed pixels are damaged") from None
    of_thread.decoder = decoder
    if answer is None:
        raise ValueError("its compressed pixels are damaged, or of a kind that GDCM cannot read")
    return answer


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # GDCM prints
    from pydicom import dcmread
    from pydicom.pixels.utils import pixel_array

    while True:  # until the pipe closes
        file, pixels = pickle.load(sys.stdin.buffer), None
        with suppress(Exception):
            pixels = pixel_array(dcmread(file), decoding_plugin="gdcm")
        pickle.dump(pixels, answers)
        answers.flush()


if __name__ == "__main__":
    serve()
