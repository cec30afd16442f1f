"""Reusing freed memory, and refusing work that cannot fit."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
lazy import psutil

from pca_accessor.errors import TooLargeError

_ALWAYS_FITS = 2**28
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
#: By controller, for cgroups 2 and 1: the limit, the usage, and the cache that can be dropped.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}

# glibc keeps freed memory up to twice the largest array freed so far, and this one is never
# touched. Without it each temporary is paged in anew, which doubles the time of a mid-sized fit.
np.empty(3 * 2**20)


def require_memory(n_floats: float, what: str, way_out: str) -> None:
    """Raise unless `n_floats` more float64 values fit in the free memory."""
    size = 8.0 * n_floats
    if size < _ALWAYS_FITS:
        return
    free = max(min([psutil.virtual_memory().available, *_room_in_containers()]), 0)
    if size > free:
        raise TooLargeError(
            f"{what} would need {size / 1e9:,.1f} GB of memory, and "
            f"{free / 1e9:,.1f} GB is free. {way_out}"
        )


def _room_in_containers() -> Iterator[int]:
    """Yield the bytes left under each limit on this process, which psutil does not see."""
    for line in _lines(_OWN_CGROUPS):
        _, controllers, own = line.split(":", 2)
        for controller in _CGROUP_FILES.keys() & controllers.split(","):
            *names, cache = _CGROUP_FILES[controller]
            path = Path(own.lstrip("/"))
            for folder in (_CGROUPS / controller / each for each in (path, *path.parents)):
                with suppress(OSError, ValueError):  # No such group, or the limit "max".
                    limit, used = (int((folder / name).read_text()) for name in names)
                    stats = dict(map(str.split, _lines(folder / "memory.stat")))
                    yield limit - used + int(stats.get(cache, 0))


def _lines(path: Path) -> list[str]:
    """Return no lines for a file that this system lacks, or that a sandbox hides."""
    try:
        return path.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []
