"""The saved file: a zip of .npy arrays, one of which is a JSON header."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from pca_accessor.blocks.arrays import Array
from pca_accessor.report.codec import MOST_GROWTH, BeyondLimitError, Codec
from pca_accessor.report.files import FilePath, refuse_foreign_ending, replacing

FORMAT = "pca_accessor"
VERSION = 1


def write_archive(path: FilePath, content: Any, records: Mapping[str, type]) -> None:
    """Save `content`, which is made of labels, arrays and `records`."""
    refuse_foreign_ending(path, "save")
    codec = Codec(records, {})
    header = {"format": FORMAT, "version": VERSION, "result": codec.encode(content)}
    arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    arrays |= codec.arrays
    try:
        Codec(records, arrays).decode(header["result"])
    except Exception as error:
        raise TypeError(
            f"A label could not be read back, so nothing was saved ({error}). Convert the labels "
            "to plain text, numbers or dates before the fit."
        ) from error
    with replacing(path) as file:
        np.savez(file, **arrays)


def read_archive[T](path: FilePath, records: Mapping[str, type], check: Callable[[Any], T]) -> T:
    """Load what `write_archive` saved. Any fault, in reading or in `check`, is a ValueError."""
    with Path(path).expanduser().open("rb") as file:
        try:
            arrays = _read_arrays(file)
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != FORMAT:
                raise KeyError(header["format"])
            if header["version"] == VERSION:
                return check(Codec(records, arrays).decode(header["result"]))
            newer = header["version"] > VERSION
        except ImportError:
            raise
        except BeyondLimitError as error:
            raise ValueError(f"{_not_a_result(path)} {error}") from None
        except Exception as error:
            raise _not_a_result(path) from error
    if not newer:
        raise _not_a_result(path)
    raise ValueError(
        f"{str(path)!r} has format version {header['version']}, from a newer pca_accessor; "
        f"this one reads version {VERSION}. Upgrade to open it."
    )


def _read_arrays(file: IO[bytes]) -> dict[str, Array]:
    """Read every member to its end, which is when zipfile checks its CRC."""
    size, arrays = os.fstat(file.fileno()).st_size, {}
    with ZipFile(file) as archive:
        if sum(each.file_size for each in archive.infolist()) > MOST_GROWTH * size:
            raise BeyondLimitError(f"It unzips to over {MOST_GROWTH} times its size, the limit.")
        for each in archive.infolist():
            with archive.open(each) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                if (
                    member.read(1)
                    or not array.itemsize
                    or max(array.shape, default=0) > size * MOST_GROWTH
                ):
                    raise ValueError(f"{each.filename} does not hold what its header says.")
            arrays[each.filename.removesuffix(".npy")] = array
    return arrays


def _not_a_result(path: FilePath) -> ValueError:
    return ValueError(f"{str(path)!r} is damaged, or is not a result saved by pca_accessor.")
