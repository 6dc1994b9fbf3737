"""Progress bars, on a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(action: str | None, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances the bar. Quick work shows nothing, nor does work with no `action`."""
    if not (action and sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from tqdm import tqdm

    with tqdm(desc=action, total=total, unit=unit, unit_scale=(total or 1000) > 99, leave=False, delay=0.2) as bar:
        yield bar.update
