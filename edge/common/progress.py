"""Progress reporting. It is silent unless a command installs a display."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

T = TypeVar("T")


class ProgressDisplay:
    def show_bar(self, items: Iterable[T], description: str, total: int | None) -> Iterable[T]:
        return items

    def show_spinner(self, description: str) -> AbstractContextManager[Callable[[str], None]]:
        return nullcontext(lambda step: None)


_display = ProgressDisplay()


def set_progress_display(display: ProgressDisplay) -> None:
    global _display
    _display = display


def report_progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    return _display.show_bar(items, description, total)


def report_steps(description: str) -> AbstractContextManager[Callable[[str], None]]:
    """For a task of unknown length. The context's value takes the name of the current step."""
    return _display.show_spinner(description)
