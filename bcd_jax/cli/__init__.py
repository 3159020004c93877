"""The `bcd` command: flags in, one library call, messages out."""

import atexit
import contextlib
import gc
import importlib
import os
import re
import signal
import sys
import warnings
from collections.abc import Collection, Iterator, Sequence

from bcd_jax._base.errors import InputError, NumericalError
from bcd_jax._version import __version__
from bcd_jax.cli.parser import Parser, flag
from bcd_jax.cli.signals import Stopping, Terminated, leave_at_once

# Each is a module beside this one, with `add_flags` and `run`, imported only when it is chosen.
_COMMANDS = {
    "audit": "test whether a method follows the biases instead of the causes",
    "discover": "find what drives each column of your table, and how sure that is",
    "effect": "say what setting one column does to the mean and the spread of another",
    "reproduce": "make the paper's figures and test its claims",
    "score": "compare a learned graph with the true one",
    "suggest": "say which column to intervene on next",
    "sweep": "train a learner on a grid of ε × λ × runs",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `bcd`. Returns 0, 2 for bad input, 1 for a failure, or 128 plus a signal's number.

    After a real signal it does not return, but ends the process with that code.
    """
    for stream in (sys.stdout, sys.stderr):
        # A console without Greek letters should not end the command.
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    # Imports and tracing make about a million lasting objects, and hardly any garbage. So the first
    # collection waits for those, and later ones still come rarely.
    gc.set_threshold(1_000_000)
    if _collect_rarely not in gc.callbacks:
        gc.callbacks.append(_collect_rarely)
    atexit.register(gc.freeze)  # or Python would go through them once more as it exits
    stopping = Stopping()
    code = _run(list(sys.argv[1:] if arguments is None else arguments), stopping)
    if stopping.received:
        leave_at_once(code)
    return code


def _collect_rarely(phase: str, info: dict[str, int]) -> None:
    gc.set_threshold(100_000)


def _run(arguments: list[str], stopping: Stopping) -> int:
    parser = Parser(prog="bcd", description="Causal discovery that people can check.")
    parser.add_argument("--version", action="version", version=f"bcd {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    parsers = {
        name: commands.add_parser(name, help=about, description=about)
        for name, about in _COMMANDS.items()
    }
    flags: Collection[str] = ["--threads"]
    try:
        with stopping:
            if arguments and (name := arguments[0]) in parsers:
                importlib.import_module(f"{__name__}.threads").limit_threads(name, arguments[1:])
                module = importlib.import_module(f"{__name__}.{name}")
                module.add_flags(parsers[name])
                parsers[name].set_defaults(run=module.run)
                flags = parsers[name].flags
            given = vars(parser.parse_args(arguments or ["--help"]))
            given.pop("threads", None)  # which has taken effect
            with _plain_warnings(flags), contextlib.ExitStack() as stack:
                if arguments[0] not in ("score", "suggest"):  # which are quicker without JAX
                    stack.enter_context(importlib.import_module(f"{__name__}.cache").caching())
                given.pop("run")(**given)
        sys.stdout.flush()
    except InputError as error:
        return _fail(error, "", flags, 2)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Keep Python from flushing to it at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (NumericalError, OSError, MemoryError) as error:
        return _fail(error, "out of memory", flags, 1)
    except KeyboardInterrupt as error:
        return _fail(error, "interrupted", flags, 128 + signal.SIGINT)
    except Terminated as error:
        return _fail(error, "", flags, 128 + (stopping.received or signal.SIGTERM))
    return 0


def _fail(error: BaseException, otherwise: str, flags: Collection[str], code: int) -> int:
    message = ". ".join([str(error) or otherwise, *getattr(error, "__notes__", ())])
    with contextlib.suppress(OSError):  # the terminal may be gone
        _say("error", message, flags)
    # Ctrl-C may have come while JAX was being imported.
    distributed = getattr(sys.modules.get("jax"), "distributed", None)
    if distributed and distributed.is_initialized():
        importlib.import_module(f"{__name__}.cluster").leave_cluster(code)
    return code


def _say(kind: str, message: str, flags: Collection[str]) -> None:
    def as_flag(name: re.Match[str]) -> str:
        return flag(name[1]) if flag(name[1]) in flags else name[1]

    line = re.sub(r"`(\w+)`", as_flag, " ".join(message.splitlines()))
    print(f"bcd: {kind}: {line}", file=sys.stderr)


@contextlib.contextmanager
def _plain_warnings(flags: Collection[str]) -> Iterator[None]:
    def show(message: Warning | str, *_: object, **__: object) -> None:
        cache = sys.modules.get(f"{__name__}.cache")
        if not (cache and cache.mend_cache(str(message))):
            _say("warning", str(message), flags)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield
