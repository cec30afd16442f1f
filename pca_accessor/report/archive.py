"""The saved file: a zip of .npy arrays, one of which is a JSON header."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from pca_accessor.report.codec import Codec
from pca_accessor.report.files import FilePath, replacing

T = TypeVar("T")

FORMAT = "pca_accessor"
VERSION = 1


def write_archive(path: FilePath, content: Any, records: Mapping[str, type]) -> None:
    """Save `content`, which is made of labels, arrays and `records`."""
    codec = Codec(records, {})
    header = {"format": FORMAT, "version": VERSION, "result": codec.encode(content)}
    try:
        codec.decode(header["result"])
    except Exception as error:
        raise TypeError(
            f"A label could not be read back, so nothing was saved ({error}). Convert the labels "
            "to plain text, numbers or dates before the fit."
        ) from error
    arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    arrays |= codec.arrays
    with replacing(path) as file:
        np.savez(file, **arrays)


def read_archive(path: FilePath, records: Mapping[str, type], check: Callable[[Any], T]) -> T:
    """Load what `write_archive` saved. Any fault, in reading or in `check`, is a ValueError."""
    with Path(path).expanduser().open("rb") as file:
        try:
            with np.load(file, allow_pickle=False) as arrays:
                header = json.loads(arrays["header"].tobytes())
                if header["format"] != FORMAT:
                    raise KeyError(header["format"])
                if header["version"] == VERSION:
                    return check(Codec(records, arrays).decode(header["result"]))
            newer = header["version"] > VERSION
        except ImportError:
            raise
        except Exception as error:
            raise _not_a_result(path) from error
    if not newer:
        raise _not_a_result(path)
    raise ValueError(
        f"{str(path)!r} has format version {header['version']}, from a newer pca_accessor; "
        f"this one reads version {VERSION}. Upgrade to open it."
    )


def _not_a_result(path: FilePath) -> ValueError:
    return ValueError(f"{str(path)!r} is damaged, or is not a result saved by pca_accessor.")
