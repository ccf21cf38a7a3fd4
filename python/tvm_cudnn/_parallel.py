"""Chooses the plans of several problems at once."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

from tvm_cudnn import _core, _settings

Item = TypeVar("Item")
Result = TypeVar("Result")

_QUIET_S = 2


def choose_plans(problems: Sequence[_core.Problem], device: str) -> None:
    """All at once, where a model itself would choose them one by one."""
    distinct = list(dict.fromkeys(problems))
    with mapped(lambda problem: _core.explain(problem, device), distinct, _QUIET_S) as reports:
        list(reports)


@contextlib.contextmanager
def mapped(
    function: Callable[[Item], Result], items: Sequence[Item], quiet_s: float = 0
) -> Iterator[Iterator[Result]]:
    """The results in order, under this thread's settings. A bar shows after `quiet_s`."""
    settings = _settings.snapshot()

    def call(item: Item) -> Result:
        with _settings.restored(settings):
            return function(item)

    # While one layer is timed, which has the GPU to itself, others can compile.
    pool = ThreadPoolExecutor(min((os.cpu_count() or 1) // 4 + 1, 4))
    try:
        results = pool.map(call, items)
        with tqdm(
            results, total=len(items), unit="layer", disable=None, leave=False, delay=quiet_s
        ) as bar:
            yield iter(bar)
    except (KeyboardInterrupt, BrokenPipeError):
        # These reach only this thread, and the others may be in a long search.
        _core.interrupt_all_threads(True)
        pool.shutdown(cancel_futures=True)
        _core.interrupt_all_threads(False)
        raise
    finally:
        pool.shutdown(cancel_futures=True)
