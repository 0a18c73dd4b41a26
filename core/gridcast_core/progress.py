"""Progress bars for long work. They show only on a terminal, and never in standard output."""

from collections.abc import Iterable, Iterator
from multiprocessing import parent_process
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

Item = TypeVar("Item")

_bars = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)


def track(items: Iterable[Item], description: str, total: float | None = None) -> Iterator[Item]:
    """Yield the items while a bar advances. Bars may be nested; worker processes draw none."""
    if not _bars.console.is_terminal or parent_process():
        yield from items
        return
    task = _bars.add_task(description)
    _bars.start()
    try:
        yield from _bars.track(items, total, task_id=task)
    finally:
        _bars.remove_task(task)
        if not _bars.tasks:
            _bars.stop()
