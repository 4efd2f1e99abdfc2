import os
import subprocess
import sys
import textwrap

import pytest
from harness import TINY

import pellucid


@pytest.fixture(scope="session")
def model():
    return pellucid.Model(TINY, threads=1)


@pytest.fixture
def python():
    """Runs a program in an interpreter of its own, where `model` is loaded. The limit only ends a hang."""

    def run(program):
        source = "import pellucid\nmodel = pellucid.Model(threads=1)\n" + textwrap.dedent(program)
        env = {**os.environ, "PELLUCID_MODEL": TINY}
        command = [sys.executable, "-c", source]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120, check=False)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
