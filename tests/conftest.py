import pytest
from click.testing import CliRunner
from hypothesis import settings

from ckn_cli.cli import main

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def ckn(tmp_path, monkeypatch):
    """Runs a command in a scratch folder. `fails=True` expects a clean refusal, and never a traceback."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result

    return run
