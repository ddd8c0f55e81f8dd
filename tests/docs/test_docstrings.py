"""Every public name of both packages has a whole NumPy-style docstring, whose example runs."""

import dataclasses
import doctest
import inspect
import pkgutil
from functools import cached_property

import pytest
from numpydoc.docscrape import NumpyDocString

from docs import public_names

TOP = {name: pkgutil.resolve_name(name) for name in public_names.functions_and_classes()}
PUBLIC = TOP | {key: item for name in TOP for key, item in public_names.members(name).items()}

# A public function cites its method, unless it is one of these, which implement none.
PLUMBING = {
    *("load", "report", "sphere", "simulate_study", "plot_maximum", "read_mesh"),
    *("concatenate", "read_alignment", "read_posterior", "read_tree", "read_trees"),
    *("write_alignment", "write_partitions", "write_trees"),
}
PUBLISHED_ELSEWHERE = {
    *("phylo.Distance", "phylo.Likelihood", "phylo.Parsimony", "phylo.Tree.robinson_foulds"),
}


def _named(*sections):
    entries = (entry for section in sections for entry in section)
    return {name.strip().lstrip("\\*") for entry in entries for name in entry.name.split(",")}


def _gaps_of_a_function(name, item, doc):
    signature = inspect.signature(item)
    taken = set(signature.parameters) - {"self"}
    described = _named(doc["Parameters"], doc["Other Parameters"])
    yield from (f"parameter {key}" for key in sorted(taken - described))
    if all(p.kind is not p.VAR_KEYWORD for p in signature.parameters.values()):
        yield from (f"no such parameter: {key}" for key in sorted(described - taken))
    if signature.return_annotation not in (None, "None") and not doc["Returns"] + doc["Yields"]:
        yield "Returns"
    if name in TOP and item.__name__ not in PLUMBING and not doc["References"]:
        yield "References"


def _gaps_of_a_class(name, item, doc):
    described = _named(doc["Parameters"], doc["Attributes"])
    if dataclasses.is_dataclass(item):
        fields = {field.name for field in dataclasses.fields(item)}
    else:
        fields = set() if inspect.isabstract(item) else set(inspect.signature(item).parameters)
    missing = sorted(key for key in fields - described if not key.startswith("_"))
    yield from (f"parameter or attribute {key}" for key in missing)


def gaps(name, item):
    doc = NumpyDocString(inspect.getdoc(item) or "")
    if not "".join(doc["Summary"]):
        yield "a summary"
    if isinstance(item, property | cached_property):
        return
    if not inspect.isclass(item):
        yield from _gaps_of_a_function(name, item, doc)
    elif not issubclass(item, Exception):
        yield from _gaps_of_a_class(name, item, doc)
    entries = doc["Parameters"] + doc["Attributes"]
    yield from (f"the meaning of {entry.name}" for entry in entries if not entry.desc)
    if name in PUBLISHED_ELSEWHERE and not doc["References"]:
        yield "References"
    if ">>>" not in "".join(doc["Examples"]):
        yield "Examples"


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_is_whole(name):
    assert not ", ".join(gaps(name, PUBLIC[name]))


@pytest.mark.parametrize("name", [n for n, item in PUBLIC.items() if ">>>" in (item.__doc__ or "")])
def test_the_example_runs(name, scratch):
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


def test_the_exceptions_name_things_that_exist():
    for name, internal in public_names.INTERNAL.items():
        assert [key for key in internal.split() if not hasattr(TOP[name], key)] == []
    assert {name.rpartition(".")[2] for name in TOP} >= PLUMBING
    assert set(PUBLIC) >= PUBLISHED_ELSEWHERE
