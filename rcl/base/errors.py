"""Failures that are told in a line or two, without a traceback."""

import difflib
from collections.abc import Iterable


class RclError(Exception):
    exit_status = 1


class UserError(RclError):
    """A mistake that the user can mend. The message names the cause and the remedy."""

    exit_status = 2


class LabelTypeError(UserError):
    """The strategy does not support the stream's label type."""


class RunBusyError(UserError):
    """Another process is training the same run."""


class DivergedError(RclError):
    """A loss or a prediction is no longer finite."""


class SolverError(RclError):
    """A method's inner problem was not solved."""


class Interrupted(BaseException):
    """A signal stopped the run after it had saved. Not an Exception, so that it ends a sweep."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_status = 128 + signal_number


def guess(typed: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(typed.lower(), known, n=1)
    return f"Did you mean {close[0]}? " if close else ""


def suggestion(typed: str, known: Iterable[str]) -> str:
    """The remedy for a name that is not known."""
    names = sorted(known)
    return f"{guess(typed, names)}Choose from: {', '.join(names) or 'nothing yet'}."


def first_line(error: BaseException) -> str:
    """A library's error, as the cause within one of our sentences."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def system_refusal(error: OSError) -> UserError:
    where = f" {error.filename!r}" if error.filename else " a file"
    return UserError(f"Cannot use{where}: {error.strerror}. Correct that, and repeat the command.")


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU's allocator and CUDA's libraries raise a plain RuntimeError.
    signs = ("DefaultCPUAllocator", "out of memory", "ALLOC_FAILED")
    known = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return known or (isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs))
