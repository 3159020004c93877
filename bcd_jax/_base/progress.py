"""Progress with the time left, on standard error."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator

import rich.console
import rich.progress

Advance = Callable[[int], None]

_SECONDS_BETWEEN_LINES = 10


def announce(line: str, enabled: bool) -> None:
    if enabled:
        print(line, file=sys.stderr, flush=True)


@contextlib.contextmanager
def show_progress(title: str, total: int, enabled: bool) -> Iterator[Advance]:
    """Yield a function to call with each amount of work done.

    A terminal gets a bar. Logs and notebooks get a line now and then.
    """
    if not (enabled and total):
        announce(title, enabled)
        yield lambda work: None
    elif sys.stderr.isatty():
        with _bar() as bar:
            task = bar.add_task(title, total=total)
            yield lambda work: bar.advance(task, work)
    else:
        print(title, file=sys.stderr, flush=True)
        yield _Lines(total).advance


@contextlib.contextmanager
def show_status(title: str, enabled: bool) -> Iterator[Callable[[str], None]]:
    """Yield a function to call with a few words, for work whose amount is not known beforehand."""
    if not enabled:
        yield lambda words: None
    elif sys.stderr.isatty():
        columns = (
            rich.progress.SpinnerColumn(),
            "{task.description}",
            rich.progress.TimeElapsedColumn(),
        )
        with rich.progress.Progress(*columns, console=rich.console.Console(stderr=True)) as bar:
            task = bar.add_task(title, total=None)
            yield lambda words: bar.update(task, description=f"{title}: {words}")
    else:
        print(title, file=sys.stderr, flush=True)
        start = printed = time.monotonic()

        def say(words: str) -> None:
            nonlocal printed
            if time.monotonic() - printed >= _SECONDS_BETWEEN_LINES:
                printed = time.monotonic()
                print(f"{_clock(printed - start)}  {words}", file=sys.stderr, flush=True)

        yield say


def _bar() -> rich.progress.Progress:
    return rich.progress.Progress(
        "{task.description}",
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeElapsedColumn(),
        "elapsed,",
        rich.progress.TimeRemainingColumn(),
        "left",
        console=rich.console.Console(stderr=True),
        speed_estimate_period=120,
    )


class _Lines:
    def __init__(self, total: int) -> None:
        self.total, self.done = total, 0
        self.start = self.printed = time.monotonic()
        self.first: tuple[float, int] | None = None

    def advance(self, work: int) -> None:
        self.done += work
        now = time.monotonic()
        # The pace is taken from the first report on, since that one includes compilation.
        since, before = self.first = self.first or (now, self.done)
        due = now - max(self.printed, since) >= _SECONDS_BETWEEN_LINES
        if due or self.done == self.total:
            self.printed = now
            left = (now - since) * (self.total - self.done) / max(self.done - before, 1)
            percent = 100 * self.done // self.total
            line = f"{percent:3}%  {_clock(now - self.start)} elapsed, {_clock(left)} left"
            print(line, file=sys.stderr, flush=True)


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))
