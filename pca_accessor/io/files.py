"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

type FilePath = str | os.PathLike[str]

#: What writes the formats that other programs expect behind these endings.
_WRITERS = frozendict(
    {
        **dict.fromkeys((".nc", ".nc4", ".cdf", ".netcdf"), "to_netcdf"),
        ".zarr": "to_zarr",
        ".csv": "to_csv",
        ".parquet": "to_parquet",
        ".xlsx": "to_excel",
        ".pca": "save",
    }
)
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


def refuse_foreign_ending(path: FilePath, writer: str) -> None:
    """Raise if the name promises a format that `writer` does not write."""
    name = Path(os.fspath(path).lower())
    ending = (Path(name.stem) if name.suffix in _COMPRESSED else name).suffix
    if (proper := _WRITERS.get(ending, writer)) != writer:
        raise ValueError(
            f"{writer}() does not write {ending} files, so other programs could not open this one. "
            f"Choose another ending, or use {_lines_for(proper, path)}."
        )


def _lines_for(writer: str, path: FilePath) -> str:
    call = f".{writer}({os.fspath(path)!r})"
    if writer in ("save", "to_excel"):
        return f"result{call}"
    own, other, conversion = (
        ("xarray", "pandas", "to_xarray")
        if writer in ("to_netcdf", "to_zarr")
        else ("pandas", "xarray", "to_dataframe")
    )
    return (
        f"result.loadings{call} for {own} data, or result.loadings.{conversion}(){call} for "
        f"{other} data. A rotated result has scaled_loadings"
    )


@contextmanager
def replacing(path: FilePath) -> Iterator[IO[bytes]]:
    """Yield a new file that takes the place of `path` once it is complete."""
    target = Path(path).expanduser().resolve()
    _require_writable(target, f"Cannot write {str(path)!r}")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _require_writable(target: Path, lead: str) -> None:
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{lead}: its folder does not exist.")
    if target.is_dir():
        raise IsADirectoryError(f"{lead}: it is a folder.")
    if not target.exists():
        return
    if not target.is_file():
        raise OSError(f"{lead}: it is a pipe or a device, not a file.")
    if not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(f"{lead}: it is read-only.")
