"""Runs a function as a command: option parsing, logging and exit status."""

import argparse
import inspect
import logging
import os
import signal
import sys
from collections import Counter
from collections.abc import Callable, Mapping

import tyro

from edge.cli.terminal import TerminalLogHandler, TerminalProgress
from edge.common.errors import UserError
from edge.common.logs import configure_logging
from edge.common.progress import set_progress_display

logger = logging.getLogger(__name__)

_PARSER_CONFIG = (tyro.conf.DisallowNone,)


def choose_subcommand(parser: argparse.ArgumentParser, summaries: Mapping[str, str]) -> str | None:
    """Remove the first argument and return it. With no argument, print the help instead."""
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name, summary in summaries.items():
        commands.add_parser(name, help=summary, add_help=False)
    if command := parser.parse_args(sys.argv[1:2]).command:
        del sys.argv[1]
    else:
        parser.print_help()
    return command


def run_subcommand(
    description: str, commands: Mapping[str, Callable[..., object]], extra: str
) -> None:
    summaries = {name: str(command.__doc__).splitlines()[0] for name, command in commands.items()}
    parser = argparse.ArgumentParser(_get_program(), description=description)
    if name := choose_subcommand(parser, summaries):
        run_command(commands[name], extra, f"{parser.prog} {name}")


def _get_program() -> str:
    module = sys.modules["__main__"].__spec__
    return f"python -m {module.name}" if module else f"python {sys.argv[0]}"


def run_command(
    command: Callable[..., object], extra: str | None = None, program: str | None = None
) -> None:
    """Run a function or a callable dataclass. `extra` is the package extra that it needs.

    Its parameters become options, so `tests/test_stored.py` checks that none is renamed.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    configure_logging(TerminalLogHandler(inspect.signature(command).parameters))
    set_progress_display(TerminalProgress())
    try:
        _check_repeated_options(sys.argv[1:])
        parsed = tyro.cli(command, prog=program or _get_program(), config=_PARSER_CONFIG)
        if callable(parsed):
            parsed()
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has exited
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        sys.exit(130)
    except ModuleNotFoundError as error:
        fix = f"pip install -e '.[{extra}]'" if extra else "make install"
        logger.error(f"error: {error.name} is not installed. In the checkout, run: {fix}")
        sys.exit(2)
    except (UserError, OSError) as error:
        logger.error(f"error: {error}")
        sys.exit(2)


def _check_repeated_options(arguments: list[str]) -> None:
    """The parser would silently keep only the last value."""
    options = Counter(word.partition("=")[0] for word in arguments if word.startswith("--"))
    if repeated := [option for option, count in options.items() if count > 1]:
        raise UserError(f"{repeated[0]} is given more than once. Give it once.")
