"""The program still does all that each earlier release did. It may do more."""

import shutil
import subprocess
from contextlib import ExitStack
from functools import cache

import observe
import pytest
from harness import BINARY, ROOT
from observe import losses, lost_names, recorded


def each(file, *name):
    lines = recorded(file)
    ids = [": ".join([release.name, *(line[key] for key in name)]) for release, line in lines]
    return pytest.mark.parametrize("case", [line for _, line in lines], ids=ids)


@pytest.fixture(scope="module")
def server_of(tmp_path_factory):
    with ExitStack() as servers:
        yield cache(lambda model: servers.enter_context(observe.serve(model, tmp_path_factory.mktemp(model))))


@each("replies.jsonl", "model", "name")
def test_a_request_gets_the_recorded_answer(case, server_of):
    found = observe.answer(server_of(case["model"]), case["path"], case["body"])
    assert losses(case["answer"], found)[:5] == []


@each("outputs.jsonl", "name")
def test_a_command_prints_what_it_did(case):
    assert losses(case["printed"], observe.printed(case["script"]))[:5] == []


@each("keys.jsonl", "name")
def test_a_command_keeps_its_keys(case):
    assert case["keys"]
    assert set(case["keys"]) - observe.keys(observe.printed(case["script"])["output"]) == set()


def test_no_command_or_flag_is_gone():
    found = observe.commands() | observe.commands("man")
    assert [name for _, line in recorded("commands.jsonl") for name in lost_names(line, found)] == []


def test_no_route_field_or_metric_is_gone(server_of):
    found = observe.routes(server_of("tiny-chat"))
    assert [name for _, line in recorded("routes.jsonl") for name in lost_names(line, found)] == []


def test_a_store_opens_whole():
    exported = cache(lambda release: {run["id"]: run for run in observe.exported(release / "runs.db")})
    for release, run in recorded("runs.jsonl"):
        assert losses(run, exported(release)[run["id"]]) == []


RUNS = recorded("runs.jsonl")


@pytest.mark.parametrize(
    ("release", "run"), RUNS, ids=[f"{it.name}: {run['model']['name']}: {run['id']}" for it, run in RUNS]
)
def test_a_stored_run_replays(release, run, tmp_path):
    store, model = shutil.copy(release / "runs.db", tmp_path), run["model"]["name"]
    command = [
        BINARY,
        "runs",
        "replay",
        run["id"],
        "--store",
        store,
        "-m",
        observe.model_path(model, tmp_path),
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "identical" in done.stdout, f"{done.stdout}{done.stderr}{run['request']}"


def test_the_comparison_allows_additions_and_nothing_else():
    old = {"a": [{"p": 0.1}], "on": True, "warnings": [{"code": "loop"}]}
    assert (
        losses(old, {**old, "a": [{"p": 0.1, "new": 1}], "warnings": [{"code": "x"}, {"code": "loop"}]}) == []
    )
    for change in [
        {"a": [{"p": 0.1 + 2e-17}]},
        {"a": [{}]},
        {"a": old["a"] * 2},
        {"on": 1},
        {"warnings": []},
    ]:
        assert len(losses(old, old | change)) == 1, change
    assert lost_names({"run": ["-f", "-m"], "chat": []}, {"run": ["-m", "-x"]}) == ["chat", "run: -f"]
