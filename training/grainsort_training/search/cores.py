"""Compiling kernels, and sharing work between the processor's cores.

Kernels release the GIL and run on plain threads, so folds, candidates and a population all share
one pool, and no Numba threading layer is needed. Each item is worked on by one thread from start
to finish: results never depend on how many there are (`NUMBA_NUM_THREADS`).
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar, cast

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

_NAME = "grainsort-worker"


def compiled(function: Function) -> Function:
    """Compile on first use, and keep the machine code between runs if any folder is writable."""
    kernel = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # Numba's answer to a read-only install with no home folder.
        kernel.enable_caching()
    return cast(Function, kernel)


def inlined(function: Function) -> Function:
    """For a few lines on `Lanes`, which a real call would pass through memory."""
    return cast(Function, numba.njit(inline="always")(function))


def available() -> int:
    """How many threads a call from here may use: one, if this is already a worker."""
    nested = threading.current_thread().name.startswith(_NAME)
    return 1 if nested else int(numba.config.NUMBA_NUM_THREADS)


def each(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work` on every item, in parallel; results in order."""
    return list(map(work, items) if available() == 1 else _pool(os.getpid()).map(work, items))


def split(work: Callable[[int, int], None], count: int) -> None:
    """`work(start, stop)` on even parts of a range. The caller takes one, as waking is slow."""
    threads = available()
    first, *others = pairwise(count * part // threads for part in range(threads + 1))
    running = [_pool(os.getpid()).submit(work, *part) for part in others]
    work(*first)
    for part in running:
        part.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process, as threads do not survive a fork."""
    return ThreadPoolExecutor(available(), _NAME)
