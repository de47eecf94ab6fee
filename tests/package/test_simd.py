"""The tests of the kernels, again at each SIMD level that this process is not using."""

from pathlib import Path

import pytest
from helpers import run_python

from birch_fast._cpu import supported_levels
from birch_fast._runtime import level as own_level

KERNEL_TESTS = ["cftree", "neighbors", "global_step/test_linkage.py"]
LEVELS = ["baseline", "avx2", "avx512"]


@pytest.mark.parametrize("level", [level for level in LEVELS if level != own_level])
def test_another_level(level):
    if level not in supported_levels():
        pytest.skip(f"this processor lacks {level}")
    files = [str(Path(__file__).parents[1] / name) for name in KERNEL_TESTS]
    code = f"""
        import sys, pytest, birch_fast._runtime
        assert birch_fast._runtime.core.__name__.endswith({level!r})
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *{files!r}]))
    """
    assert "passed" in run_python(code, BIRCH_FAST_SIMD=level)


@pytest.mark.parametrize("level", ["mmx", *sorted(set(LEVELS) - set(supported_levels()))])
def test_a_level_that_the_processor_lacks_is_refused(level):
    code = """
        try:
            import birch_fast
        except ImportError as error:
            print(error)
    """
    assert "this processor supports only baseline" in run_python(code, BIRCH_FAST_SIMD=level)


def test_a_saved_tree_opens_at_another_level(tmp_path):
    path = str(tmp_path / "tree")
    describe = "print(len(tree), tree.nbytes, tree.centers.tobytes().hex())"
    saved = run_python(
        "import birch_fast, numpy; X = numpy.random.default_rng(0).normal(size=(9000, 5));"
        f"tree = birch_fast.CFTree(5, memory_limit='200KB').insert(X); tree.save({path!r}); {describe}"
    )
    load = f"import birch_fast; tree = birch_fast.CFTree.load({path!r}); {describe}"
    assert run_python(load, BIRCH_FAST_SIMD="baseline") == saved
