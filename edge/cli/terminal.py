"""Status messages and progress bars on standard error. Standard output is reserved for data."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeVar

from rich.console import Console
from rich.live import Live
from rich.progress import track
from rich.text import Text

from edge.common.progress import ProgressDisplay

T = TypeVar("T")

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_status(message: str, rings_bell: bool = False) -> None:
    console.print(message)
    if rings_bell:
        console.bell()


@contextmanager
def show_live_text() -> Iterator[Callable[[str], None]]:
    """Yield a function that replaces a text at the bottom of the terminal, if there is one."""
    live = Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False)
    with live if console.is_terminal else nullcontext():
        yield lambda text: live.update(Text(text), refresh=console.is_terminal)


class TerminalLogHandler(logging.Handler):
    """Prints messages, with each of `parameters` that is in backticks shown as its option."""

    def __init__(self, parameters: Collection[str]) -> None:
        super().__init__()
        self._options = {f"`{name}`": f"--{name.replace('_', '-')}" for name in parameters}

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        print_status(re.sub(r"`\w+`", lambda match: self._options.get(match[0], match[0]), message))


class TerminalProgress(ProgressDisplay):
    def show_bar(self, items: Iterable[T], description: str, total: int | None) -> Iterable[T]:
        disable = not console.is_terminal
        return track(items, description, total, console=console, transient=True, disable=disable)

    @contextmanager
    def show_spinner(self, description: str) -> Iterator[Callable[[str], None]]:
        with console.status(description) as status:
            yield lambda step: status.update(f"{description}: {step}")
