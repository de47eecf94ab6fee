"""Every example in the manual runs, and every link leads somewhere."""

import re
import runpy
import shlex
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
from helpers import blobs, build_extension, needs_linux, run_python

from birch_fast.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FULL_SIZE, QUICK_SIZE = "n_rows, n_kept = 500_000, 20_000", "n_rows, n_kept = 10_000, 400"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples(page):
    has_faiss, names = find_spec("faiss") is not None, {}  # the test extra does not bring it
    for block in blocks(page, "python"):
        if has_faiss or "import faiss" not in block:
            exec(block.replace(FULL_SIZE, QUICK_SIZE), names)


def test_the_large_recipe_is_the_one_that_is_shrunk():
    assert FULL_SIZE in (ROOT / "docs" / "guide.md").read_text("utf-8")


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "console")], ids=lambda p: p.name)
def test_command_examples(page):
    pd.DataFrame(blobs(2000)[0], columns=["x", "y"]).to_csv("points.csv", index=False)
    for line in "".join(blocks(page, "console")).splitlines():
        assert main(shlex.split(line.removeprefix("$ birch-fast"))) == 0


@needs_linux
def test_the_cython_example(tmp_path):
    build_extension(tmp_path, "example", *blocks(ROOT / "docs" / "api.md", "cython"))
    code = "import example, numpy; print(example.count_subclusters(9 * numpy.eye(4)))"
    assert run_python(code, PYTHONPATH=str(tmp_path)) == "4"


@pytest.mark.parametrize("name", ["digits", "colours", "anomalies", "stream"])
def test_complete_examples(name, capsys):
    runpy.run_path(str(ROOT / "docs" / "examples" / f"{name}.py"))
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / target).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
