"""Damaged files, and places that cannot be written."""

import io
import json
import os
import re
import stat
import subprocess
import sys
import tempfile
import tracemalloc
import zipfile
from contextlib import contextmanager
from fractions import Fraction

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr

import pca_accessor
from tests.support import by_svd, close, field, table

each = pytest.mark.parametrize
posix = pytest.mark.skipif(os.name != "posix", reason="Needs pipes, modes and resource limits.")

FITS = {
    "table": lambda frame: frame.pca.fit(2),
    "rotated": lambda frame: frame.pca.fit(2).rotate(),
    "groups": lambda frame: frame.groupby(frame.index % 2).pca.fit(2),
    "common": lambda frame: frame.groupby(frame.index % 2).pca.fit_common(2),
    "windows": lambda frame: frame.rolling(20).pca.fit(2),
    "array": lambda frame: xr.DataArray(frame, dims=("time", "x")).pca.fit(2),
    "dask": lambda frame: xr.DataArray(frame, dims=("time", "x")).chunk(time=25).pca.fit(2),
}


@pytest.fixture(params=FITS)
def any_result(request, rng):
    return FITS[request.param](table(rng, 600, 3))


@pytest.fixture
def result(rng):
    return table(rng, 600, 3).pca.fit(2)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.pca"


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def as_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def replace_tagged(path, tag, new):
    """Put `new` in place of each value of the header that has this tag."""

    def visit(value):
        if isinstance(value, dict):
            return {key: visit(item) for key, item in value.items()}
        if isinstance(value, list):
            return new if value[:1] == [tag] else [*map(visit, value)]
        return value

    members = members_of(path)
    header = json.loads(np.load(io.BytesIO(members["header.npy"])).tobytes())
    assert visit(header) != header
    text = json.dumps(visit(header)).encode()
    write_members(path, members | {"header.npy": as_npy(np.frombuffer(text, np.uint8))})


@contextmanager
def within_memory(most):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most
    finally:
        tracemalloc.stop()


# Damage


def test_a_flipped_bit_in_any_array_is_found(any_result, path):
    any_result.save(path)
    whole = path.read_bytes()
    for content in members_of(path).values():
        start = whole.index(content)
        # A shorter header shifts the numbers, and leaves the member's end unread.
        flips = [(8, 1 << bit) for bit in range(8)] + [(20, 1), (len(content) - 1, 1)]
        for offset, bit in flips:
            damaged = bytearray(whole)
            damaged[start + offset] ^= bit
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match="damaged"):
                pca_accessor.load(path)


def test_no_flipped_bit_changes_what_is_loaded(rng, path):
    frame = table(rng, 12, 3)
    frame.pca.fit(2).save(path)
    whole, right = path.read_bytes(), by_svd(frame, 2)
    for offset in rng.choice(len(whole), 300, replace=False):
        damaged = bytearray(whole)
        damaged[offset] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            loaded = pca_accessor.load(path)
        except ValueError:
            continue
        close(loaded.scores, right.scores)
        close(loaded.transform(frame), right.scores)


@pytest.fixture
def with_fractions(rng, path):
    labels = [Fraction(1, 3), Fraction(1, 2), Fraction(10**30, 7)]
    table(rng, 12, 3).set_axis(labels, axis=1).pca.fit(2).save(path)
    assert pca_accessor.load(path).loadings.index.tolist() == labels
    return path


@each("parts", [["1e999999999"], ["1e999999999", None], [["decimal", "1e999999999"], None]])
def test_a_fraction_with_a_huge_exponent_is_refused(with_fractions, parts):
    replace_tagged(with_fractions, "fraction", ["fraction", *parts])
    # In a process of its own, since nothing can interrupt the power of ten.
    code = "import sys, pca_accessor; pca_accessor.load(sys.argv[1])"
    command = [sys.executable, "-c", code, with_fractions]
    done = subprocess.run(command, capture_output=True, text=True, timeout=20, check=False)
    assert "is damaged" in done.stderr.splitlines()[-1]


def test_a_huge_range_of_labels_is_refused(result, path):
    result.save(path)
    replace_tagged(path, "range", ["range", 0, 10**9, 1, None])
    with within_memory(2**23), pytest.raises(ValueError, match="over 1,000 labels a byte"):
        pca_accessor.load(path)


COMPRESSIONS = {
    "deflate": zipfile.ZIP_DEFLATED,
    "bzip2": zipfile.ZIP_BZIP2,
    "zstandard": zipfile.ZIP_ZSTANDARD,
}


@each("honest", [True, False], ids=["true size", "false size"])
@each("compression", COMPRESSIONS)
def test_a_file_that_unzips_to_far_more_is_refused(result, path, compression, honest):
    result.save(path)
    with zipfile.ZipFile(path, "a", COMPRESSIONS[compression]) as archive:
        archive.writestr("zeros.npy", as_npy(np.zeros(2**22)))
        if not honest:
            archive.getinfo("zeros.npy").file_size = 1000
    message = "over 32 times its size" if honest else "damaged"
    with within_memory(2**23), pytest.raises(ValueError, match=message):
        pca_accessor.load(path)


def test_a_file_that_was_zipped_again_loads(result, path):
    result.save(path)
    write_members(path, members_of(path), zipfile.ZIP_DEFLATED)
    close(pca_accessor.load(path).scores, result.scores, 0, 0)


def test_the_limits_admit_what_save_writes(rng, path):
    frame = table(rng, 200_000, 2)
    result = frame.rolling(10, step=100_000).pca.fit(1)
    result.save(path)
    close(pca_accessor.load(path).eigenvalues.iloc[-1], by_svd(frame[99_991:100_001], 1).values)


# Where to write

WRITERS = each(("writer", "name"), [("save", "a.pca"), ("to_excel", "a.xlsx")])


@WRITERS
@each("linked", [False, pytest.param(True, marks=posix)])
def test_a_read_only_file_is_not_replaced(any_result, tmp_path, writer, name, linked):
    (target := tmp_path / name).write_text("old")
    target.chmod(0o444)
    if linked:
        (target := tmp_path / f"link to {name}").symlink_to(name)
    with pytest.raises(PermissionError, match="read-only"):
        getattr(any_result, writer)(target)
    assert target.read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 1 + linked


@posix
@WRITERS
def test_a_pipe_is_not_replaced(result, tmp_path, writer, name):
    os.mkfifo(pipe := tmp_path / name)
    with pytest.raises(OSError, match="pipe"):
        getattr(result, writer)(pipe)
    assert stat.S_ISFIFO(pipe.stat().st_mode)
    assert list(tmp_path.iterdir()) == [pipe]


@WRITERS
def test_a_folder_is_not_replaced(result, tmp_path, writer, name):
    (tmp_path / name).mkdir()
    with pytest.raises(IsADirectoryError):
        getattr(result, writer)(tmp_path / name)


@each(
    ("writer", "name", "proper"),
    [
        ("save", "a.nc", "to_netcdf"),
        ("save", "A.NC4", "to_netcdf"),
        ("save", "a.zarr", "to_zarr"),
        ("save", "a.csv", "to_csv"),
        ("save", "a.csv.gz", "to_csv"),
        ("save", "a.xlsx", "to_excel"),
        ("to_excel", "a.nc", "to_netcdf"),
        ("to_excel", "a.csv", "to_csv"),
        ("to_excel", "a.pca", "save"),
    ],
)
def test_another_formats_ending_is_refused(result, tmp_path, writer, name, proper):
    with pytest.raises(ValueError, match=rf"\.{proper}\("):
        getattr(result, writer)(tmp_path / name)
    assert not list(tmp_path.iterdir())


@each(
    ("ending", "read"),
    [("nc", xr.load_dataset), ("csv", pd.read_csv), ("parquet", pd.read_parquet)],
)
def test_the_line_that_the_refusal_gives_works(any_result, tmp_path, monkeypatch, ending, read):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="does not write") as refusal:
        any_result.save(f"a.{ending}")
    host = (
        "pandas"
        if isinstance(any_result.explained_variance_ratio, pd.Series | pd.DataFrame)
        else "xarray"
    )
    (line,) = re.findall(rf"(result\S+) for {host} data", str(refusal.value))
    if isinstance(any_result, pca_accessor.RotatedPCAResult):
        refusal.match("rotated result has scaled_loadings")
        line = line.replace("loadings", "scaled_loadings")
    eval(line, {"result": any_result})
    assert len(read(f"a.{ending}"))


@contextmanager
def full_disk(room):
    """Make every write past `room` bytes of a file fail."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@posix
@WRITERS
@each("rows", [5, 600])
def test_a_full_disk_is_an_oserror_and_leaves_nothing(
    rng, tmp_path, monkeypatch, writer, name, rows
):
    write = getattr(table(rng, rows, 3).pca.fit(2), writer)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    write(target := tmp_path / name)
    old = target.read_bytes()
    for room in (0, 500, 2000, len(old) // 2, len(old) - 100):
        with pytest.raises(OSError, match="too large"), full_disk(room):
            write(target)
        assert list(tmp_path.iterdir()) == [target]
        assert target.read_bytes() == old


def test_files_past_the_size_of_a_plain_zip(rng, tmp_path, monkeypatch):
    frame = table(rng, 600, 3)
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 2000)
    frame.pca.fit(2).to_excel(tmp_path / "a.xlsx")
    frame.pca.fit(2).save(tmp_path / "a.pca")
    close(pd.read_excel(tmp_path / "a.xlsx", "scores", index_col=0), by_svd(frame, 2).scores)
    close(pca_accessor.load(tmp_path / "a.pca").scores, by_svd(frame, 2).scores)


LABELLED = {
    "variable": lambda frame, label: frame.rename(columns={"x0": label}).pca.fit(2),
    "row": lambda frame, label: frame.rename(index={3: label}).pca.fit(2),
    "index name": lambda frame, label: frame.rename_axis(label).pca.fit(2),
    "component": lambda frame, label: frame.pca.fit(2).rename([label, "b"]),
    "group": lambda frame, label: frame.groupby(np.array([label, "b"] * 6)).pca.fit(2),
    "left out": lambda frame, label: frame.assign(**{label: "text"}).pca.fit(2),
}


@each("place", LABELLED)
@each("label", ["x" * 32_767, f"<r>{'x' * 32_760}</r>"], ids=["plain", "markup"])
def test_a_label_is_written_whole_or_refused(rng, tmp_path, place, label):
    frame, target = table(rng, 12, 3), tmp_path / "a.xlsx"
    with pytest.raises(ValueError, match="32,768 characters"):
        LABELLED[place](frame, label + "x").to_excel(target)
    assert not list(tmp_path.iterdir())
    LABELLED[place](frame, label).to_excel(target)
    assert any(label in row for sheet in openpyxl.load_workbook(target) for row in sheet.values)


@each("place", ["array", "dataset", "coordinate", "groups", "windows"])
def test_a_frozendict_in_attrs_is_saved(rng, path, place):
    settings = frozendict(run=3, inner=frozendict(levels=(1, 2.5)))
    data = field(rng).assign_attrs(settings=settings)
    data.lat.attrs["settings"] = settings
    source = {
        "dataset": data.to_dataset().assign_attrs(settings=settings),
        "groups": data.groupby("time.season"),
        "windows": data.rolling(time=10),
    }.get(place, data)
    (result := source.pca.fit(2)).save(path)
    loaded = pca_accessor.load(path)
    xr.testing.assert_identical(loaded.loadings, result.loadings)
    kept = loaded.loadings.lat.attrs["settings"]
    assert (kept, type(kept), type(kept["inner"])) == (settings, frozendict, frozendict)
    if place == "array":
        assert loaded.inverse_transform(loaded.scores).attrs["settings"] == settings
