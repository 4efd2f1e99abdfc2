"""Many kills of `index`, and the manual's examples with the real models."""

import re
import shutil
import subprocess
import sys

from harness import ROOT, example_environment
from indexing import survive


def test_an_index_survives_twenty_kills(tmp_path):
    killed, half_done = survive(tmp_path, 20)
    print(f"{killed} of 20 kills came before the end; {half_done} searches saw an update half done")
    assert killed >= 10
    assert half_done >= 10


def test_the_examples_of_the_manual_run(tmp_path):
    for folder in ["docs", "examples"]:
        shutil.copytree(ROOT / folder, tmp_path / folder)
    env = example_environment(tmp_path)
    examples = re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / "docs/sources.md").read_text(), re.M | re.S)
    printed = [
        subprocess.check_output(
            ["bash" if kind == "sh" else sys.executable, "-c", code], cwd=tmp_path, env=env
        )
        for kind, code in examples
    ]
    assert b"The driver will arrive on Thursday morning." in printed[0]
    assert b"constraints.md:" in printed[2]
    assert b"Passage(document='constraints.md'" in printed[-1]
