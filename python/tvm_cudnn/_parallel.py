"""Runs a command on several problems at once."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

from tvm_cudnn import _core, _settings

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextlib.contextmanager
def mapped(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Iterator[Result]]:
    """The results in order, under this thread's settings, with a progress bar."""
    settings = _settings.snapshot()

    def call(item: Item) -> Result:
        with _settings.restored(settings):
            return function(item)

    # While one layer is timed, which has the GPU to itself, others can compile.
    pool = ThreadPoolExecutor(min((os.cpu_count() or 1) // 4 + 1, 4))
    try:
        results = pool.map(call, items)
        with tqdm(results, total=len(items), unit="layer", disable=None, leave=False) as bar:
            yield iter(bar)
    except (KeyboardInterrupt, BrokenPipeError):
        # These reach only this thread, and the others may be in a long search.
        _core.interrupt_all_threads(True)
        pool.shutdown(cancel_futures=True)
        _core.interrupt_all_threads(False)
        raise
    finally:
        pool.shutdown(cancel_futures=True)
