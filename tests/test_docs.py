"""Every example in the docstrings and the docs runs, and prints what it shows."""

import doctest
import importlib
import pkgutil
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import pca_accessor
from tests.support import ROOT, reference_path

FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
MODULES = [each.name for each in pkgutil.walk_packages(pca_accessor.__path__, "pca_accessor.")]
PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if "```pycon" in page.read_text("utf-8")]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pd.option_context("display.width", 100, "display.max_columns", 20):
        yield


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_docstrings():
    names = {"pca_accessor": pca_accessor, "datasets": pca_accessor.datasets}
    modules = map(importlib.import_module, MODULES)
    outcomes = [doctest.testmod(each, extraglobs=names, optionflags=FLAGS) for each in modules]
    assert sum(outcome.attempted for outcome in outcomes) > 40
    assert not any(outcome.failed for outcome in outcomes)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page):
    text = page.read_text("utf-8")
    for name in ("sst_ndjfm_anom.nc", "us_treasury_yields.csv"):
        if name in text:
            shutil.copy(reference_path(f"data/{name}"), name)
    code = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    test = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), 0)
    assert not doctest.DocTestRunner(optionflags=FLAGS).run(test).failed


def test_the_readme_and_its_example():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    python("-c", code)
    assert "344 rows, of which 2 are NaN" in python(ROOT / "docs" / "examples" / "penguins.py")


def test_the_tutorial_shows_each_figure_once(monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    run = (
        "import nbclient, nbformat, sys;"
        "print(nbformat.writes(nbclient.execute(nbformat.read(sys.argv[1], 4), timeout=180)))"
    )
    executed = python("-c", run, ROOT / "docs" / "tutorial.ipynb")
    assert executed.count('"image/png"') == 4
    assert '"stderr"' not in executed


def test_importing_is_light():
    code = (
        "import sys, pca_accessor; pca_accessor.datasets.penguins().pca.fit();"
        "print({'matplotlib', 'dask', 'scipy.stats'} & {*sys.modules})"
    )
    assert python("-c", code).strip() == "set()"


def test_a_missing_extra_says_how_to_install_it():
    code = """
import sys
sys.modules.update(matplotlib=None, xlsxwriter=None)
import pca_accessor
result = pca_accessor.datasets.penguins().pca.fit()
for call in (result.plot.scree, lambda: result.to_excel("book.xlsx")):
    try:
        call()
    except ImportError as error:
        print(error)
"""
    assert re.findall(r"pip install (\w+)", python("-c", code)) == ["matplotlib", "xlsxwriter"]
