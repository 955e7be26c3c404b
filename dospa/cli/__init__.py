"""The command line: arguments, progress and messages around calls of the library."""

import gc
import os
import signal
import sys
import threading

import click

from dospa.cluster import malloc, rlimits
from dospa.errors import DospaError

_INTERRUPTED = 130


def main() -> None:
    # Imports and figures make many objects and little garbage, so collect less often.
    gc.set_threshold(50_000, 25)
    # A batch system ends a job with SIGTERM: save and shut down as for Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _repeat_lost_interrupt
    sys.path.append(os.getcwd())  # for a learner named as module:Class
    try:
        rlimits.spare_address_space()
        malloc.keep_memory()
        from dospa.cli.commands import dospa  # here, as Ctrl-C may come during the import

        sys.exit(dospa.main(prog_name="dospa", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except DospaError as error:
        _fail(str(error), 1)
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted. The same command goes on from what was saved.", err=True)
        sys.exit(_INTERRUPTED)
    except Exception as error:
        if message := rlimits.lack_of_memory(error):
            _fail(message, 1)
        raise
    finally:
        gc.freeze()  # skips the slow garbage collection at exit


def _repeat_lost_interrupt(ignored: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that comes during a finaliser or a callback from C."""
    if issubclass(ignored.exc_type, KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGTERM)).start()
    else:
        sys.__unraisablehook__(ignored)


def _fail(message: str, status: int) -> None:
    click.echo(f"Error: {message}", err=True)
    sys.exit(status)
