"""How the commands take signals."""

import _thread
import contextlib
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, NoReturn, Self

_SECONDS_TO_RAISE_AGAIN = 0.05
# A launcher may pass on a signal that the terminal has sent us too. It must not cut a save short.
_SECONDS_TO_SAVE = 2.0
_STOPS = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class Terminated(BaseException):
    """SIGTERM, with which a scheduler warns of a kill, or the SIGHUP of a closed terminal."""


class Stopping:
    """In this block the signals to stop raise exceptions, on whose way out the work is saved."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._raised_at = -math.inf

    def __enter__(self) -> Self:
        self._undo = contextlib.ExitStack()
        for number in _STOPS:
            # A shell has its background jobs ignore Ctrl-C, and nohup has them ignore SIGHUP.
            if number == signal.SIGTERM or signal.getsignal(number) is not signal.SIG_IGN:
                self._undo.enter_context(_handling(number, self._raise))
        self._hook, sys.unraisablehook = sys.unraisablehook, self._raise_again
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        sys.unraisablehook = self._hook
        if not self.received:
            self._undo.close()
            return
        # The process is about to end, and has only its message left to give.
        for number in _STOPS:
            signal.signal(number, signal.SIG_IGN)
        # A library may turn ours into another exception, as an extension does while it loads.
        if isinstance(error, Exception):
            stop = _exception(self.received)
            for note in getattr(error, "__notes__", ()):
                stop.add_note(note)
            raise stop from error

    def _raise(self, number: int, _: object) -> None:
        if time.monotonic() - self._raised_at >= _SECONDS_TO_SAVE:
            self.received, self._raised_at = number, time.monotonic()
            raise _exception(number)

    def _raise_again(self, lost: Any) -> None:
        """Python drops an exception in a finaliser, or in JAX's hook on the garbage collector."""
        if self.received and isinstance(lost.exc_value, KeyboardInterrupt | Terminated):
            self._raised_at = -math.inf
            again = threading.Timer(
                _SECONDS_TO_RAISE_AGAIN, _thread.interrupt_main, [self.received]
            )
            again.start()
        else:
            self._hook(lost)


def _exception(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else Terminated("terminated")


def leave_at_once(code: int) -> NoReturn:
    """At a normal exit Python would wait for threads in XLA, which nothing can stop."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(code)


@contextlib.contextmanager
def stopping_at_once() -> Iterator[None]:
    """In this block the signals that `Stopping` would turn into exceptions end the process."""
    with contextlib.ExitStack() as undo:
        for number in _STOPS:
            if signal.getsignal(number) is not signal.SIG_IGN:
                undo.enter_context(_handling(number, signal.SIG_DFL))
        yield


@contextlib.contextmanager
def _handling(number: signal.Signals, handler: Any) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)
