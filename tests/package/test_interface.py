"""The signatures follow the table of parameters, and every public name is documented."""

import doctest
import inspect

import pytest

import birch_fast
from birch_fast import Birch, CFTree, Clustering, ClusteringFeature, compat, dask, plot
from birch_fast._parameters import NAMES, TREE_PARAMETERS, Parameters

CLASSES = [Birch, CFTree, Clustering, ClusteringFeature, compat.Birch, dask.Birch]
FUNCTIONS = [birch_fast.cluster, birch_fast.show_config, *(getattr(plot, n) for n in plot.__all__)]


def defaults_of(kind):
    return {name: each.default for name, each in inspect.signature(kind).parameters.items()}


def test_the_signatures_follow_the_table():
    assert defaults_of(Birch) == Parameters().as_dict()
    of_tree = Parameters().as_dict((*TREE_PARAMETERS, "n_jobs"))
    assert defaults_of(CFTree) == of_tree | {"n_features": inspect.Parameter.empty}
    assert [name for name in NAMES if name not in Birch.__doc__] == []


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: f"{kind.__module__}.{kind.__name__}")
def test_every_public_member_is_documented(kind):
    members = {name: getattr(kind, name) for name in vars(kind) if not name.startswith("_")}
    described = [name for name, member in members.items() if hasattr(member, "__get__")]
    assert described and [name for name in described if not members[name].__doc__] == []


@pytest.mark.parametrize("documented", CLASSES + FUNCTIONS, ids=lambda each: each.__qualname__)
def test_the_examples_in_the_docstrings_run(documented):
    examples = doctest.DocTestParser().get_doctest(documented.__doc__, {}, "example", None, 0)
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.failed == 0 and (outcome.attempted or documented.__module__ == plot.__name__)
