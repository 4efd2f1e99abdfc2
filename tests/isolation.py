"""Runs a program in a network namespace that has nothing but loopback."""

import os
import socket
import subprocess
import sys

import pytest
from harness import ROOT

ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def run_isolated(program, **variables):
    """Runs a Python file there, or skips the test where no namespace can be made."""
    if sys.platform != "linux" or subprocess.run([*ISOLATED, "true"], check=False).returncode:
        pytest.skip("needs `unshare`, `ip` and the right to make a network namespace")
    path = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    env = {**os.environ, "PYTHONPATH": path, **variables}
    subprocess.run([*ISOLATED, sys.executable, program], env=env, check=True)


def require_isolation():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this program must not see a network: run it through pytest")
