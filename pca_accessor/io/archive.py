"""The saved file: a zip of .npy arrays, one of which is a JSON header."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from pca_accessor.arrays import Array
from pca_accessor.io.codec import MOST_GROWTH, BeyondLimitError, Codec, State
from pca_accessor.io.files import FilePath, refuse_foreign_ending, replacing
from pca_accessor.io.migrations import from_version_1

FORMAT = "pca_accessor"
VERSION = 2


def write_archive(path: FilePath, kind: str, state: State) -> None:
    """Save the members of one kind of result."""
    refuse_foreign_ending(path, "save")
    codec = Codec({})
    header = {"format": FORMAT, "version": VERSION, "kind": kind, "result": codec.encode(state)}
    arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    arrays |= codec.arrays
    try:
        Codec(arrays).decode(header["result"])
    except Exception as error:
        raise TypeError(
            f"A label could not be read back, so nothing was saved ({error}). Convert the labels "
            "to plain text, numbers or dates before the fit."
        ) from error
    with replacing(path) as file:
        np.savez(file, **arrays)


def read_archive[T](path: FilePath, build: Callable[[str, State], T]) -> T:
    """Load what `write_archive` saved. Any fault, in reading or in `build`, is a ValueError."""
    with Path(path).expanduser().open("rb") as file:
        try:
            arrays = _read_arrays(file)
            header = json.loads(arrays["header"].tobytes())
            if header["format"] != FORMAT:
                raise KeyError(header["format"])
            if header["version"] in (1, VERSION):
                state = Codec(arrays).decode(header["result"])
                if header["version"] == 1:
                    return build(*from_version_1(header["result"][0], state))
                return build(header["kind"], state)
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
        f"this one reads up to version {VERSION}. Upgrade to open it."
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
