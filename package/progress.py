"""A progress bar for long builds, shown only on a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PATIENCE_SECONDS = 1.0  # A quicker build shows nothing.


def is_shown() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def progress(title: str, steps: float) -> Iterator[Callable[..., None]]:
    """Gives a function to call with the name of each step as it begins, or also with its number."""
    if not is_shown():
        yield lambda *_, **__: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (
        SpinnerColumn(),
        title,
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("", total=steps + 1)
    timer = threading.Timer(PATIENCE_SECONDS, bar.start)
    timer.start()

    def begin(step: str, number: float | None = None, *, advance: int = 1) -> None:
        done = None if number is None else min(number, steps)
        bar.update(task, description=step, advance=advance, completed=done)

    try:
        yield begin
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
