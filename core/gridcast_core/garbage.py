"""Python's garbage collector, set for a process that is gridcast's own."""

import atexit
import gc


def collect_garbage_seldom() -> None:
    """Imports make a million objects that last to the end. Searching them takes a tenth of a plan."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
