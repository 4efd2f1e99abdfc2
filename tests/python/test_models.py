"""Listing, describing and deleting models."""

import dataclasses
import json
import shutil
import subprocess

import pytest
from harness import BINARY, TINY

import pellucid


def test_show_model_gives_what_the_command_prints():
    printed = subprocess.run([BINARY, "models", "show", TINY, "--json"], capture_output=True, check=True)
    info = pellucid.show_model(TINY)
    assert dataclasses.asdict(info) == json.loads(printed.stdout)
    assert (info.family, info.context) == ("llama", 4096)


def test_a_cached_model_is_listed_and_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    name = f"acme/tiny@{'1' * 40}"
    shutil.copytree(TINY, tmp_path / "models--acme--tiny/snapshots" / ("1" * 40))
    (listed,) = pellucid.models()
    assert (listed.name, listed.problem) == (name, None)
    assert pellucid.remove_model("acme/tiny") == pellucid.RemovedModels([name], listed.bytes)
    assert pellucid.models() == []
    with pytest.raises(pellucid.ModelError, match="not in the cache"):
        pellucid.remove_model("acme/tiny")
