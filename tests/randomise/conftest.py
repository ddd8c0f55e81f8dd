import shlex

import pytest

from fwerbayes.cli.randomise import main


@pytest.fixture
def randomise(tmp_path, monkeypatch):
    """Run the executable's entry point in a scratch folder, and give its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FSLOUTPUTTYPE", raising=False)

    def run(arguments):
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(arguments))
        return stopped.value.code

    return run
