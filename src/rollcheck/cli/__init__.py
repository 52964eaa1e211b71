"""The command line. Commands import what they need when they run, so that it starts quickly."""

import importlib
import pkgutil
import signal
import sys
from typing import Annotated

import typer

from rollcheck.model.errors import HarnessError

app = typer.Typer(
    help="Prove that an AI agent's conversation store survives crashes.\n\n"
    "Exit 0: all held. Exit 1: a violation or finding. Exit 2: wrong use, or the harness failed.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in pkgutil.iter_modules(__path__):  # Each holds a group of commands in its `app`.
    app.add_typer(importlib.import_module(f"{__name__}.{module.name}").app)


def show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"rollcheck {version('rollcheck')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def hang_up(*_: object) -> None:
    """A closed terminal and its shell each send SIGHUP. The second must not stop the cleaning."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    raise KeyboardInterrupt


def interrupt_again(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that falls inside a finaliser or a garbage-collection callback."""
    if unraisable.exc_type is KeyboardInterrupt:
        signal.setitimer(signal.ITIMER_REAL, 0.01)
    else:
        sys.__unraisablehook__(unraisable)


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGALRM):  # Clean up as on Ctrl-C.
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, hang_up)
    sys.unraisablehook = interrupt_again
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (HarnessError, OSError) as error:
        from rollcheck.reports.words import safe

        print(f"rollcheck: {safe(str(error))}", file=sys.stderr)
        for note in getattr(error, "__notes__", ()):
            print(safe(note), file=sys.stderr)
        sys.exit(2)
    except Exception:  # Python's own exit code, 1, would blame the target.
        import traceback

        traceback.print_exc()
        sys.exit(2)
