"""Standard output for tables; standard error for progress, notes and errors; and the exit status."""

import errno
import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, ParamSpec

import typer

from sparsinv.errors import FitError, InputError

if TYPE_CHECKING:
    from rich.console import Console

    from sparsinv.runs.listener import Listener

P = ParamSpec("P")
FAILED, WRONG_INPUT, INTERRUPTED = 1, 2, 130


def printable(text: str) -> str:
    """The text without control characters, which a name from a user's file could use to steer the
    terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def say(text: str) -> None:
    """Write a note or an error to standard error."""
    typer.echo(printable(text), err=True)


def console(stderr: bool = False) -> "Console":
    """A rich console that prints text as it is, without markup."""
    from rich.console import Console

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot show is no reason to fail
    result = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not result.is_terminal and "COLUMNS" not in os.environ:
        result.width = 200  # a file or a pipe has no edge to wrap at
    return result


def guarded(command: Callable[P, None]) -> Callable[P, None]:
    """Turn the errors that a user can cause into a message and an exit status."""

    @wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            return command(*args, **kwargs)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            message, status = f"Error: {error}", WRONG_INPUT
        except FitError as error:
            message, status = f"Error: {error}", FAILED
        except RuntimeError as error:
            # Before Python 3.13, this is how Path.resolve reports a loop of symbolic links.
            if not isinstance(cause := error.__context__, OSError) or cause.errno != errno.ELOOP:
                raise
            message, status = f"Error: {cause}", WRONG_INPUT
        except MemoryError:
            message, status = "Error: out of memory. Use fewer rows or features, or a larger machine.", FAILED
        except KeyboardInterrupt:
            message, status = "Interrupted. Finished results are kept.", INTERRUPTED
        say(message)
        raise typer.Exit(status)

    return run


@contextmanager
def listening() -> Iterator["Listener"]:
    """Yield a listener that prints notes and, on a terminal, shows progress bars."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    from sparsinv.runs.listener import Listener

    errors = console(stderr=True)
    if not errors.is_terminal:
        yield Listener(say=say)
        return
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        "left",
    )
    with Progress(
        *columns, console=errors, transient=True, speed_estimate_period=600, refresh_per_second=4
    ) as bars:

        def progress(name: str) -> Callable[[float], None]:
            task, unshown = bars.add_task(name, total=1), 0.0

            def advance(share: float) -> None:
                # rich estimates the time left from its last 1,000 updates, which must span the whole run.
                nonlocal unshown
                if (unshown := unshown + share) >= 0.002:
                    bars.advance(task, unshown)
                    unshown = 0.0

            return advance

        yield Listener(progress, lambda text: errors.print(printable(text)))


@contextmanager
def announcing_compilation(tell: Callable[[str], None]) -> Iterator[None]:
    """On a terminal, say why nothing moves while the solvers are compiled."""
    from numba.core import event

    class FirstStart(event.Listener):
        is_told = not console(stderr=True).is_terminal

        def on_start(self, _: object) -> None:
            if not self.is_told:
                self.is_told = True
                tell("Compiling the solvers. That takes up to a minute, and is done only once.")

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", FirstStart()):
        yield
