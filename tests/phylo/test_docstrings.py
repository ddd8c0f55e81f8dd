import doctest
import inspect
import shutil

import pytest

import phylo
from tests.phylo.conftest import SAMPLES


@pytest.mark.parametrize("name", sorted(set(phylo.__all__) - {"InputError"}))
def test_a_public_name_has_every_parameter_and_an_example_that_runs(name, tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / "data/phylo")
    monkeypatch.chdir(tmp_path)
    item = getattr(phylo, name)
    for parameter in inspect.signature(item).parameters if inspect.isfunction(item) else ():
        assert parameter in item.__doc__.partition("Parameters")[2]
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(item, globs={}):
        runner.run(test)
    assert (runner.tries > 0, runner.failures) == (True, 0)
