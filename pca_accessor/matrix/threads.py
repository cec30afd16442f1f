"""Threads, each with a single-threaded BLAS, and progress bars."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AbstractContextManager,
    ContextDecorator,
    ExitStack,
    contextmanager,
    nullcontext,
)
from contextvars import ContextVar
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController
lazy from tqdm import tqdm

from pca_accessor.arrays import slices

#: Work that ends sooner shows no progress bar.
PROGRESS_DELAY = 2.0
#: From this size on, BLAS shares a product or a decomposition well among its own threads.
_LARGE_MATRIX = 256
#: Up to this many values, a pass that is mostly one product is too short to repay our threads.
SHORT_PASS = 2**20

_in_worker = ContextVar("in_worker", default=False)
#: A fork waits for this lock, so no child inherits half of an import or of a change of limit.
_changing = threading.RLock()


@cache
def _blas() -> Any:
    """Return the BLAS libraries of numpy and of scipy, which brings its own."""
    with _guard_forks():
        import_module("scipy.linalg")  # Only a library that is loaded can be listed.
        return ThreadpoolController().select(user_api="blas")


def _allowed_threads() -> int:
    """Return the fewest threads that any BLAS may use, or the cores if none says."""
    counts = [lib.num_threads for lib in _blas().lib_controllers]
    return int(min(counts, default=os.process_cpu_count() or 1))


def allowed_blas() -> AbstractContextManager[object]:
    """Hold scipy's BLAS to the user's limit, which it escapes if it was loaded after that."""
    counts = {lib.num_threads for lib in _blas().lib_controllers}
    return _blas().limit(limits=min(counts)) if len(counts) > 1 else nullcontext()


class _BlasLimit(ContextDecorator):
    """Holds BLAS to one thread, and yields how many the user had allowed.

    The limit is mostly process-wide, so overlapping fits share the first one's. Only the
    thread that set it can be sure to lift it, and it does so without waiting for the others.
    """

    def __init__(self) -> None:
        self._owner: int | None = None
        self._depth = 0
        self._allowed = 1
        self._restore = ExitStack()

    @property
    def is_mine(self) -> bool:
        """Whether this thread has set the limit."""
        return self._owner == threading.get_ident()

    def __enter__(self) -> int:
        with _guard_forks():
            if self._owner is None:
                self._allowed = _allowed_threads()
                self._restore.enter_context(_blas().limit(limits=1))
                self._owner = threading.get_ident()
            self._depth += self.is_mine
            return self._allowed

    def __exit__(self, *exception: object) -> None:
        with _guard_forks():
            self._depth -= self.is_mine
            if self.is_mine and not self._depth:
                self._restore.close()
                self._owner = None

    def release_in_child(self) -> None:
        """Lift a limit whose thread does not exist in a forked process."""
        if not self.is_mine:
            self._restore.close()
            self._owner, self._depth = None, 0


single_threaded_blas = _BlasLimit()


@cache
def _guard_forks() -> AbstractContextManager[object]:
    """Return the lock that forks wait for, from its first use on."""
    if hasattr(os, "register_at_fork"):
        release = _changing.release
        os.register_at_fork(
            before=_changing.acquire, after_in_parent=release, after_in_child=release
        )
        # A child that is forked in the middle of a fit would otherwise keep its limit for good.
        os.register_at_fork(after_in_child=single_threaded_blas.release_in_child)
    return _changing


class Team(NamedTuple):
    """Threads that share a computation."""

    size: int
    pool: ThreadPoolExecutor


_team: ContextVar[Team | None] = ContextVar("team", default=None)


@contextmanager
def own_threads() -> Iterator[Team]:
    """Use threads in place of BLAS's own. They start on demand, and serve nested work too."""
    if team := _team.get():
        yield team
        return
    with single_threaded_blas as size:
        # MKL keeps a limit for each thread.
        limit = partial(_blas().limit, limits=1) if single_threaded_blas.is_mine else None
        with ThreadPoolExecutor(size, initializer=limit) as pool:
            token = _team.set(team := Team(size, pool))
            try:
                yield team
            finally:
                _team.reset(token)


def threads_for(shape: tuple[int, int], busy: bool) -> AbstractContextManager[object]:
    """Hold BLAS to one thread while fitting, unless its own threads are worth having.

    After even a small `eigh` they spin for a while, and slow our threads' next pass by half.
    Only a decomposition that is large beside the passes earns that back, and short passes
    start no threads. `busy` work does much more with each value than multiply it.
    """
    short, long = sorted(shape)
    large = short >= _LARGE_MATRIX * (1 if long <= 4 * short else 3)
    brief = short * long <= 2**13 or (not busy and _is_short_pass(shape))
    return nullcontext() if large or brief else own_threads()


def _is_short_pass(shape: tuple[int, int]) -> bool:
    n, p = shape
    return n * p <= SHORT_PASS and p < min(n, _LARGE_MATRIX)


def worth_threads(n: float, p: int) -> bool:
    """Tell whether a pass over n x p values takes the millisecond that repays threads."""
    return n * p * (20 + min(n, p)) > 2e7


def left_to_blas(shape: tuple[int, int], square: int) -> bool:
    """Tell whether BLAS has its threads, and is best left a pass that makes this `square`."""
    return (square >= _LARGE_MATRIX or _is_short_pass(shape)) and _team.get() is None


@contextmanager
def as_worker() -> Iterator[None]:
    """Run code that starts no threads, and finds gaps by NaN, not by warnings."""
    token = _in_worker.set(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _in_worker.reset(token)


def with_progress[Item](items: Iterable[Item], total: int, title: str) -> Iterable[Item]:
    """Show a progress bar once the iteration has proved to be long."""
    # tqdm's own lock would fix the start method of multiprocessing, and its monitor lives on.
    with _guard_forks():
        bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    bar.set_lock(threading.RLock())
    return bar(items, title, total, leave=False, delay=PROGRESS_DELAY)  # type: ignore[no-any-return]


def for_each[Item, Out](
    function: Callable[[Item], Out], items: Sequence[Item], title: str | None = None
) -> list[Out]:
    """Map `function` over `items` on threads, with a progress bar if titled."""
    if len(items) < 2 or _in_worker.get():
        with np.errstate(all="ignore"):
            return [function(item) for item in items]
    with own_threads() as team:
        results = team.pool.map(as_worker()(function), items)
        return list(with_progress(results, len(items), title) if title else results)


def for_shares[Item, Out](
    function: Callable[[Sequence[Item]], Out], items: Sequence[Item]
) -> list[Out]:
    """Give each thread one consecutive share of `items`."""
    if len(items) < 2 or _in_worker.get():
        return for_each(function, [items])
    with own_threads() as team:
        first, *others = (items[span] for span in slices(len(items), -(-len(items) // team.size)))
        work = as_worker()(function)
        rest = team.pool.map(work, others)
        return [work(first), *rest]
