"""The README and docs/ are true: their links lead somewhere, and their examples run as written."""

import re
import shutil
import subprocess

import pytest
from harness import BINARY, GRANITE, ROOT, Server, example_environment

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("*/README.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return [code for kind, code in FENCED.findall((ROOT / page).read_text()) if kind == language]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def shell(tmp_path):
    """Runs a script in a folder that has the repository's examples, and the files that the pages speak of."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(ROOT / "examples/support/schema.json", tmp_path / "invoice.json")
    (tmp_path / "message.txt").write_text("I paid 12 euros twice.")
    # One page stands for them all, which would take long to index.
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "docs/constraints.md", tmp_path / "docs")
    env = example_environment(tmp_path)

    def run(script):
        command = ["bash", "-e", "-c", script]
        done = subprocess.run(
            command, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        # 3 is a finished command whose result needs attention.
        assert done.returncode in (0, 3), f"{script}\n{done.stderr}"
        return done.stdout

    return run


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCED.sub("", page.read_text())):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "console")], ids=lambda page: page.name
)
def test_transcripts_are_what_the_commands_print(page, shell):
    transcripts = [part for block in blocks(page, "console") for part in block.split("$ ")[1:]]
    assert transcripts
    for transcript in transcripts:
        command, _, printed = transcript.partition("\n")
        assert shell(command).rstrip() == printed.rstrip(), command


@pytest.mark.parametrize("page", ["README.md", "docs/constraints.md", "docs/explorer.md", "docs/sampling.md"])
def test_commands_answer(page, shell):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [line for line in lines if line.startswith("pellucid ") and " serve" not in line]
    assert commands
    for command in commands:
        assert shell(command).strip(), command


def test_the_job_runs_from_start_to_end(shell):
    script = blocks("docs/jobs.md", "sh")[0]
    first_id = """python -c 'import json; print(json.load(open(0))[0]["id"])'"""
    run = f"$(pellucid runs list --row T-1042 --json | {first_id})"
    # A few rows of the test set are enough here. They can name no winner, so the settings are given.
    shorten = "head -n 4 test-set.jsonl > few; mv few test-set.jsonl; echo '{\"temperature\": 0}' > best.json"
    shell("\n".join(["cd examples/support", shorten, script.replace(" RUN", f" {run}"), "touch ended"]))
    assert shell("cd examples/support; ls ended report.html tickets.csv").count("\n") == 3


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/causes.md"])
def test_python_examples_run(page, python):
    assert python("\n".join(blocks(page, "python"))).strip()


def test_the_openai_example_runs(python):
    (example,) = blocks("docs/serving.md", "python")
    with Server() as server:
        assert "first_token_ms" in python(example.replace("http://127.0.0.1:8080", server.url))


def test_the_clients_examples_run(python):
    with Server(model=GRANITE) as server:
        examples = [
            code.replace("http://127.0.0.1:8080", server.url) for code in blocks("docs/clients.md", "python")
        ]
        weather, sky = map(python, examples)
    assert "17" in weather
    assert "first_token_ms" in sky


@pytest.mark.parametrize("page", ["docs/rust.md", "docs/sampling.md", "docs/sources.md"])
def test_rust_examples_compile(page, tmp_path):
    code = "\n".join(blocks(page, "rust"))
    assert code
    (tmp_path / "main.rs").write_text(f"fn main() -> pellucid::Result<()> {{\n{code}\nOk(())\n}}")
    library = ["--extern", f"pellucid={BINARY.parent}/libpellucid.rlib", "-L", BINARY.parent / "deps"]
    command = ["rustc", "--edition=2024", "--emit=metadata", "--out-dir", tmp_path, tmp_path / "main.rs"]
    subprocess.run([*command, *library], cwd=ROOT, check=True)
