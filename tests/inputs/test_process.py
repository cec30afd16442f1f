"""What importing and fitting do to the process, and what they need from it."""

import gc
import os
import subprocess
import sys
import textwrap
import weakref
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
import xarray as xr

from pca_accessor.matrix import memory
from tests.support import by_svd, close, field, flat, table

each = pytest.mark.parametrize

PRELUDE = """
import os, sys, threading
import numpy as np, pandas as pd, xarray as xr
from threadpoolctl import threadpool_info, threadpool_limits

rng = np.random.default_rng(0)

def noise(n, p):
    return pd.DataFrame(rng.normal(size=(n, p)))

def blas_threads():
    return [lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"]
"""


def run(*parts, **environment):
    """Run code in a fresh interpreter, in which warnings are errors."""
    code = "\n".join(map(textwrap.dedent, (PRELUDE, *parts)))
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=100,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-3000:]


def test_importing_loads_nothing_heavy():
    run("""
        before = set(sys.modules)
        import pca_accessor
        heavy = ("scipy.special", "scipy.linalg", "tqdm", "psutil", "matplotlib", "dask")
        loaded = [name for name in set(sys.modules) - before if name.startswith(heavy)]
        assert not loaded, loaded
    """)


# Threads

LONG_WORK = """
    import pca_accessor

    def long_work():
        frame = noise(6000, 5)
        frame.rolling(50).pca.fit(2)
        noise(150, 100).rolling(40).pca.fit(2)
        frame.groupby(frame.index % 3).pca.hierarchy()
        noise(400, 300).groupby(np.arange(400) % 4).pca.fit(2)
        noise(40_000, 40).pca.fit(2).scores
        result = frame.head(100).pca.fit(2)
        result.inference.suggest_components()
        result.inference.eigenvalue_intervals(method="bootstrap")
"""


def test_long_work_leaves_the_process_as_it_was():
    run(
        LONG_WORK,
        """
        import multiprocessing, scipy.linalg
        threadpool_limits(3)

        def state():
            return threading.enumerate(), blas_threads(), np.geterr(), dict(os.environ)

        before = state()
        long_work()
        assert state() == before, (state()[:3], before[:3])
        multiprocessing.set_start_method("spawn")
        """,
    )


#: Calls `spy` at each decomposition, in the thread that makes it.
SPY = """
    def watch(spy):
        def profile(frame, event, argument):
            if event == "call" and frame.f_code.co_name in ("eigh", "eigsh"):
                spy(frame.f_globals["__name__"])

        threading.setprofile_all_threads(profile)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Needs fork.")
@each("moment", ["decomposing", "scipy.linalg", "tqdm"])
def test_a_child_that_is_forked_during_a_fit_can_fit(moment):
    run(
        LONG_WORK,
        SPY,
        f"moment = {moment!r}",
        """
        import faulthandler, multiprocessing, threadpoolctl, traceback, warnings
        if moment != "scipy.linalg":
            import scipy.linalg
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        threadpool_limits(3)
        # Or threadpoolctl would ignore the limits of every other thread.
        threadpoolctl.OpenBLASController.clear_controlling_thread()
        inside, forked = threading.Event(), threading.Event()
        if moment == "decomposing":
            watch(lambda _: (inside.set(), forked.wait(60)))
        else:
            # Fork while the fit's thread is half-way through this import.
            def pause(event, args):
                if event == "import" and args[0].startswith(f"{moment}.") and not inside.is_set():
                    inside.set()
                    forked.wait(0.5)

            sys.addaudithook(pause)
        fit = threading.Thread(target=lambda: noise(40_000, 10).rolling(50).pca.fit(2))
        fit.start()
        assert inside.wait(60)
        threading.setprofile_all_threads(None)
        during = set(blas_threads())
        if not (child := os.fork()):
            faulthandler.dump_traceback_later(60, exit=True)
            try:
                assert 3 in (before := blas_threads())
                long_work()
                assert (blas_threads(), threading.active_count()) == (before, 1)
                assert moment == "scipy.linalg" or set(before) == {3}
                multiprocessing.set_start_method("spawn")
                os._exit(0)
            finally:
                traceback.print_exc()
                os._exit(1)
        forked.set()
        fit.join()
        assert os.waitpid(child, 0)[1] == 0
        assert 3 in blas_threads()
        assert moment != "decomposing" or during == {1}
        """,
    )


@each("work", ["noise(200, 100)", "noise(700, 300)", "noise(130, 80).rolling(100)"])
def test_scipys_blas_is_held_to_one_thread_from_the_first_fit(work):
    run(
        SPY,
        f"""
        import pca_accessor
        assert "scipy.linalg" not in sys.modules
        threadpool_limits(3)
        seen = []
        watch(lambda module: module.startswith("scipy") and seen.extend(blas_threads()))
        {work}.pca.fit(2)
        assert set(seen) == {{1}}, seen
        # Now both libraries have threads, however few they started with.
        threadpool_limits(3)
        {work}.pca.fit(2)
        assert set(seen) == {{1}}, seen
        assert set(blas_threads()) == {{3}}
        """,
    )


def test_scipys_blas_keeps_to_a_limit_from_before_it_was_loaded():
    run(
        SPY,
        """
        import pca_accessor
        data, seen = noise(1750, 1700), []
        with threadpool_limits(1):
            # As on a machine with many cores, scipy's library starts with more threads.
            known = {lib["filepath"] for lib in threadpool_info()}
            import scipy.linalg, threadpoolctl
            for lib in threadpoolctl.ThreadpoolController().lib_controllers:
                if lib.filepath not in known:
                    lib.set_num_threads(3)
            watch(lambda module: module.startswith("scipy") and seen.extend(blas_threads()))
            data.pca.fit(150)
        assert set(seen) == {1}, seen
        """,
    )


def test_the_cores_are_used_where_no_blas_can_be_seen():
    run(
        SPY,
        """
        import threadpoolctl
        threadpoolctl.ThreadpoolController._load_libraries = lambda self: None
        import pca_accessor
        assert not blas_threads()
        frame, counts = noise(40_000, 10), []
        watch(lambda _: counts.append(threading.active_count() - 1))
        result = frame.rolling(50).pca.fit(2)
        assert max(counts) == 3, max(counts)
        right = np.linalg.eigvalsh(frame.tail(50).cov())[:-3:-1]
        np.testing.assert_allclose(result.eigenvalues.iloc[-1], right, 1e-9)
        """,
        PYTHON_CPU_COUNT="3",
    )


# Memory

USES = {
    "accessor": lambda x: x.pca,
    "fit": lambda x: x.pca.fit(),
    "scores": lambda x: x.pca.fit(2).scores,
    "impute": lambda x: x.pca.fit(2, missing="impute").reconstruct(),
    "diagnostics": lambda x: x.pca.fit(2).observations.mahalanobis,
    "inference": lambda x: x.pca.fit(2).inference.north(),
    "transform": lambda x: x.pca.fit(2).transform(x),
    "repr": lambda x: repr(x.pca.fit(2).rotate()),
    "windows": lambda x: x.rolling(10 if isinstance(x, pd.DataFrame) else {"time": 10}).pca.fit(2),
    "groups": lambda x: x.groupby("g").pca.fit(2)["a"].scores,
    "common": lambda x: x.groupby("g").pca.fit_common(2, method="stepwise"),
}


@each("use", USES)
@each("host", ["frame", "array", "dataset"])
def test_data_is_freed_without_the_cycle_collector(rng, host, use):
    def make():
        values, key = rng.normal(size=(30, 20)), ["a", "b"] * 15
        if host == "frame":
            return pd.DataFrame(values, pd.Index(key, name="g"), copy=False), values
        array = xr.DataArray(values, {"g": ("time", key)}, ("time", "x"), "v")
        return array if host == "array" else array.to_dataset(), values

    USES[use](make()[0])  # A first use imports modules, which can keep their importer's frames.
    data, values = make()
    alive = [weakref.ref(data), weakref.ref(values)]
    gc.disable()
    try:
        USES[use](data)
        del data, values
        assert [ref() is None for ref in alive] == [True, True]
    finally:
        gc.enable()


GB = 10**9


def version_2(folder, limit, used=0, cache=0):
    return {
        f"{folder}/memory.max": limit,
        f"{folder}/memory.current": used,
        f"{folder}/memory.stat": f"anon 1\ninactive_file {cache}",
    }


def version_1(folder, limit, used=0, cache=0):
    return {
        f"{folder}/memory.limit_in_bytes": limit,
        f"{folder}/memory.usage_in_bytes": used,
        f"{folder}/memory.stat": f"rss 1\ntotal_inactive_file {cache}",
    }


#: The process's control groups, their files, and the GB left on a host with 8 free.
CONTAINERS = {
    "version 2": ("0::/", version_2(".", 3 * GB, GB), 2),
    "cache can go": ("0::/", version_2(".", 3 * GB, 3 * GB, GB), 1),
    "a parent's limit": ("0::/a/b", version_2("a", GB) | version_2("a/b", "max"), 1),
    "over the limit": ("0::/", version_2(".", GB, 2 * GB), 0),
    "no statistics": ("0::/", {"memory.max": 3 * GB, "memory.current": GB}, 2),
    "version 1": ("5:cpu:/\n4:memory:/docker/1f\n0::/", version_1("memory", 3 * GB, GB), 2),
    "shared mount": ("4:cpu,memory:/a", version_1("memory/a", 2 * GB), 2),
    "the host has less": ("0::/", version_2(".", 64 * GB), 8),
    "no limit": ("0::/", version_2(".", "max"), 8),
    "no control groups": (None, {}, 8),
}


@each("container", CONTAINERS)
def test_the_memory_guard_takes_the_lower_of_host_and_container(
    rng, tmp_path, monkeypatch, container
):
    own, files, free = CONTAINERS[container]
    for name, content in (files | ({"own": own} if own else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=8 * GB))
    with pytest.raises(MemoryError, match=rf"and {free}\.0 GB is free"):
        xr.DataArray(rng.normal(size=(4, 300_000)), dims=("time", "x")).pca.fit(missing="pairwise")


# Later versions of pandas and xarray


def test_importing_needs_no_private_module():
    run("""
        import builtins, re
        real = builtins.__import__

        def guarded(name, globals=None, locals=None, fromlist=(), level=0):
            if (globals or {}).get("__name__", "").startswith("pca_accessor"):
                for full in (f"{name}.{each}" for each in fromlist or [""]):
                    assert not re.match(r"(pandas|xarray).*[.](core|computation|_[a-z])", full)
            return real(name, globals, locals, fromlist, level)

        builtins.__import__ = guarded
        import pca_accessor
        noise(20, 3).pca.fit(2).scores
        xr.DataArray(noise(20, 3), dims=("time", "x")).pca.fit(2).scores
    """)


@pytest.fixture
def _no_private_names(monkeypatch):
    """Hide the private attributes of pandas' and xarray's objects from this library alone."""

    def guarded(self, name):
        private = name.startswith("_") and not name.endswith("__")
        if private and sys._getframe(1).f_globals["__name__"].startswith("pca_accessor"):
            raise AttributeError(f"{name} has moved")
        return object.__getattribute__(self, name)

    def hide(kind):
        monkeypatch.setattr(kind, "__getattribute__", guarded, raising=False)

    for kind in (pd.DataFrame, pd.Series, pd.Index, xr.Dataset, xr.DataArray, xr.Variable):
        hide(kind)
    kinds = pd.api.typing
    for kind in (kinds.DataFrameGroupBy, kinds.Rolling, kinds.Expanding):
        hide(kind)
    hide(kinds.ExponentialMovingWindow)
    hide(type(xr.DataArray([1], {"x": [1]}).groupby("x")))


@pytest.mark.usefixtures("_no_private_names")
def test_plain_fits_need_no_private_name(rng):
    frame, array = table(rng, 30, 3), field(rng)
    mixed = frame.astype({"x0": "Float64"}).assign(text="a")
    for data, values in [
        (frame, frame),
        (mixed, frame),
        (array, flat(array)),
        (array.to_dataset(), flat(array)),
    ]:
        result, right = data.pca.fit(2), by_svd(values, 2)
        close(result.eigenvalues, right.values)
        close(result.scores, right.scores)
        close(result.transform(data), right.scores)
        assert repr(result)
        result.reconstruct()


@pytest.mark.usefixtures("_no_private_names")
def test_a_feature_that_needs_a_private_name_says_so(rng):
    frame = table(rng, 30, 3)
    for feature, host in [
        ("groups", frame.groupby(frame.index % 2)),
        ("groups", field(rng).groupby("time.season")),
        ("windows", frame.rolling(10)),
        ("windows", frame.ewm(10)),
    ]:
        with pytest.raises(NotImplementedError, match=f"{feature} does not work with pandas"):
            host.pca.fit(2)


# Help

HELP = """
    import inspect, pydoc
    import pca_accessor

    notes = pca_accessor.datasets.banknotes()
    numbers, groups = notes.select_dtypes("number"), notes.groupby("status")
    array = xr.DataArray(numbers, dims=("time", "x"))
    hosts = [notes, groups, numbers.rolling(50), numbers.expanding(), numbers.ewm(9), array]
    hosts += [array.to_dataset(name="v"), array.rolling(time=9), array.groupby(array.time % 2)]
    result = notes.pca.fit(2)
    results = [result, result.rotate(), groups.pca.fit(2), groups.pca.fit_common()]
    results += [numbers.rolling(50).pca.fit(2), array.pca.fit(2)]
    holders = [pca_accessor, pca_accessor.datasets, *(host.pca for host in hosts), *results]
    holders += [result.variables, result.observations, result.inference]
    holders += [each.plot for each in results]
    checked, faults = set(), []

    def check(name, thing):
        checked.add(name)
        try:
            # pydoc swallows some errors in annotations, so ask for the signature too.
            if callable(thing):
                str(inspect.signature(thing))
            assert pydoc.render_doc(thing)
        except Exception as error:
            faults.append(f"{thing!r:.70}: {error!r}")

    for holder in holders:
        check("", holder)
        if not inspect.ismodule(holder):
            assert pydoc.render_doc(type(holder))
        for name in getattr(holder, "__all__", None) or dir(holder):
            if not name.startswith("_"):
                member = inspect.getattr_static(holder, name)
                getter = getattr(member, "fget", None) or getattr(member, "func", None)
                thing = getter or getattr(holder, name)
                if getattr(thing, "__module__", "").startswith("pca_accessor"):
                    check(name, thing)
    assert not faults, "\\n".join(faults)
    assert checked >= {"fit", "hierarchy", "load", "penguins", "scores", "kmo", "cos2", "biplot"}
"""


@each("absent", [(), ("matplotlib", "xlsxwriter")], ids=str)
def test_signatures_and_help_work_on_everything_public(absent):
    run(f"sys.modules.update(dict.fromkeys({absent}))", HELP)
