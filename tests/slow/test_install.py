"""Each way to install works outside the checkout: it answers a prompt, and serves the explorer.

The git installs take what is committed. All four build in CARGO_TARGET_DIR (`target/install`), with the cargo
profile in PELLUCID_PROFILE (`release`). Cargo takes pip's clone for the checkout, so a build directory
that is also used for uncommitted work would be left with the wrong crates in it.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import venv
from pathlib import Path

import pytest
from harness import ROOT, TINY, Server

PROFILE = ["--profile", os.environ.get("PELLUCID_PROFILE", "release")]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target/install")).resolve()
ASK = ["Hello", "--seed", "7", "--temperature", "1", "--max-tokens", "16", "--json"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("CARGO_TARGET_DIR", str(TARGET))
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    shutil.copytree(TINY, "model")


@pytest.fixture
def repository(tmp_path):
    """The URL of a repository that holds the checkout's last commit, even if that is on no branch."""
    run("git", "init", "--quiet", "--bare", "--initial-branch", "main", "repository")
    run("git", "-C", "repository", "fetch", "--quiet", "--update-shallow", ROOT, "HEAD:main")
    return (tmp_path / "repository").as_uri()


def run(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def check_command(binary):
    """Returns its answer."""
    binary = Path(binary).resolve()
    answer = json.loads(run(binary, "run", "-m", "model", *ASK))
    assert answer["usage"]["completion_tokens"] > 0
    with Server(binary=binary, model="model") as server:
        page = server.http.get("/")
        assert page.headers["content-type"].startswith("text/html")
        # Everything that the page loads, and that its modules import.
        wanted, seen = [page.url.join(link) for link in re.findall(r'"(explorer/[^"]+)"', page.text)], set()
        while wanted:
            if (url := wanted.pop()) not in seen:
                seen.add(url)
                source = server.http.get(url).raise_for_status().text
                wanted += map(url.join, re.findall(r'^(?:import|}).*"(\.[^"]+\.js)"', source, re.MULTILINE))
        assert sum(url.path.endswith(".js") for url in seen) > 1
    return answer["choices"][0]["message"]["content"]


def check_package(requirement, **variables):
    venv.create("venv", with_pip=True)
    run("venv/bin/pip", "install", "--no-cache-dir", requirement, env={**os.environ, **variables})
    program = """
import json, pathlib, pellucid
assert pathlib.Path(pellucid.__file__).with_name("py.typed").exists()
print(json.dumps(pellucid.Model("model").generate("Hello", seed=7, temperature=1, max_tokens=16).text))
"""
    assert json.loads(run("venv/bin/python", "-c", program)) == check_command("venv/bin/pellucid")


def test_cargo_installs_from_git(repository):
    run("cargo", "install", "--locked", "--git", repository, "pellucid-cli", "--root", "cargo", *PROFILE)
    check_command("cargo/bin/pellucid")


def test_the_packaged_crates_install():
    # They are built below, so cargo need not build them to verify them.
    package = ["cargo", "package", "--locked", "--allow-dirty", "--no-verify", "--target-dir", Path.cwd()]
    run(*package, cwd=ROOT)
    folders = {}
    for path in sorted(Path("package").glob("*.crate")):
        with tarfile.open(path) as crate:
            files = {name.split("/", 1)[1] for name in crate.getnames()}
            crate.extractall("crates", filter="data")
        assert files >= {"README.md", "LICENSE-APACHE", "LICENSE-MIT"}, path
        assert not [name for name in files if re.search(r"node_modules|fixtures|^tests/", name)]
        folders[path.stem.rsplit("-", 1)[0]] = path.stem

    # Patches stand in for a registry that has the crates. The lock file and profiles save rebuilding.
    patches = "".join(f'{name} = {{ path = "{folder}" }}\n' for name, folder in folders.items())
    profiles = "".join((ROOT / "Cargo.toml").read_text().partition("[profile.")[1:])
    workspace = f'[workspace]\nresolver = "3"\nmembers = ["*"]\n[patch.crates-io]\n{patches}{profiles}'
    Path("crates/Cargo.toml").write_text(workspace)
    shutil.copy(ROOT / "Cargo.lock", "crates")
    # A crate's files have one fixed, old date, at which cargo could take an earlier build for up to date.
    for file in Path("crates").rglob("*"):
        file.touch()
    run("cargo", "update", "--workspace", cwd="crates")
    run(
        "cargo",
        "install",
        "--locked",
        "--path",
        f"crates/{folders['pellucid-cli']}",
        "--root",
        "cargo",
        *PROFILE,
    )
    check_command("cargo/bin/pellucid")


def test_a_wheel_installs(tmp_path):
    run(sys.executable, "-m", "maturin", "build", "--out", tmp_path, *PROFILE, cwd=ROOT)
    (wheel,) = tmp_path.glob("pellucid-*-abi3-*.whl")
    check_package(wheel)


def test_pip_installs_from_git(repository):
    check_package(f"git+{repository}", MATURIN_PEP517_ARGS=" ".join(PROFILE))
