"""`batch` at scale, and `tune` on a real model. Run with -s to see the figures."""

import csv
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from harness import BINARY, ROOT, SMOL, TINY

SUPPORT = ROOT / "examples/support"
LAMBADA = Path(os.environ.get("PELLUCID_TEST_DATA", "")) / "tasks/lambada.jsonl"
ARC = LAMBADA.with_name("arc-easy.jsonl")


def tune(*flags):
    command = [BINARY, "tune", *flags, "-m", SMOL, "--no-store", "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def peak_megabytes(folder, rows):
    source, output = folder / f"{rows}.csv", folder / f"{rows}.out.csv"
    with source.open("w") as file:
        file.write("id,message\n")
        file.writelines(f"{row},Order {row} is late\n" for row in range(rows))
    flags = [
        "--template",
        "{{ message }}",
        "--raw",
        "--max-tokens",
        "2",
        "--threads",
        "1",
    ]
    process = subprocess.Popen([BINARY, "batch", source, "-o", output, "-m", TINY, *flags])
    with open(f"/proc/{process.pid}/status") as status:
        peak = 0
        # `getrusage` would count the pages of this process, from before the child's `exec`.
        while process.poll() is None:
            status.seek(0)
            peak = max(
                [
                    peak,
                    *(int(line.split()[1]) for line in status if line.startswith("VmHWM")),
                ]
            )
            time.sleep(0.02)
    assert process.returncode == 0
    with output.open(newline="") as file:
        assert sum(1 for _ in csv.reader(file)) == rows + 1
    return peak / 1024


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="it reads /proc")
def test_memory_is_flat_from_ten_to_a_hundred_thousand_rows(tmp_path):
    small, large = peak_megabytes(tmp_path, 10_000), peak_megabytes(tmp_path, 100_000)
    print(f"peak memory: {small:.1f} MiB for 10,000 rows, {large:.1f} MiB for 100,000")
    assert large < 1.2 * small


def test_field_confidence_tells_wrong_fields_from_right_better_than_the_mean_logprob():
    job = [
        "--template-file",
        SUPPORT / "prompt.jinja",
        "--schema-file",
        SUPPORT / "schema.json",
    ]
    found = tune(SUPPORT / "test-set.jsonl", *job, "--preset", "extract", "--scorer", "json")
    separation = found["results"][0]["separation"]
    print(separation)
    assert found["rows"] >= 100
    assert separation["confidence_auc"] > max(separation["mean_logprob_auc"], 0.5)


@pytest.mark.skipif(not LAMBADA.exists(), reason="$PELLUCID_TEST_DATA/tasks is missing")
def test_greedy_beats_temperature_3_on_lambada():
    job = ["--template", "{{ context }}", "--raw", "--max-tokens", "4"]
    first_word = ["--scorer", "regex", "--expected", r"'^ ' ~ continuation ~ '\\b'"]
    found = tune(LAMBADA, *job, *first_word, "--grid", "temperature=0,3")
    print([(result["score"], result["interval"]) for result in found["results"]])
    assert found["winner"] == {"temperature": 0}


@pytest.mark.skipif(not ARC.exists(), reason="$PELLUCID_TEST_DATA/tasks is missing")
def test_calibration_on_arc_easy_is_scipys_and_lowers_the_error(tmp_path):
    sys.path.insert(0, str(ROOT / "scripts/reference"))
    from calibration import fit

    rows = [row for row in map(json.loads, ARC.read_text().splitlines()) if len(row["choices"]) == 4]
    (tmp_path / "set.jsonl").write_text("\n".join(map(json.dumps, rows)))
    template = (
        "{{ query }}\n{% for choice in choices %}{{ 'ABCD'[loop.index0] }}. {{ choice }}\n{% endfor %}"
        "Answer with one letter."
    )
    job = [tmp_path / "set.jsonl", "--template", template, *(f"--labels={letter}" for letter in "ABCD")]
    job += ["-m", SMOL, "--store", tmp_path / "runs.db"]

    def output(*words):
        return subprocess.run([BINARY, *words], stdout=subprocess.PIPE, check=True, text=True).stdout

    def calibrated(holdout):
        flags = ["--expected", "'ABCD'[gold]", "--calibrate", "--holdout", holdout, "--json"]
        return json.loads(output("tune", *job, *flags))["results"][0]

    held_out = calibrated("0.5")
    before, after = held_out["uncalibrated"], held_out["labels"]
    print(len(rows), "rows", before, after, sep="\n")
    assert after["calibration_error"] < before["calibration_error"]

    replies = [json.loads(line)["response"] for line in output("batch", *job, "-o", "-").splitlines()]
    shares = [list(reply["choices"][0]["pellucid"]["labels"].values()) for reply in replies]
    ours = calibrated("0")["label_calibration"]
    theirs = fit(np.log(shares), np.array([row["gold"] for row in rows]))
    print(ours, theirs)
    assert [ours["temperature"], *ours["bias"].values()] == pytest.approx(theirs, rel=1e-3, abs=1e-3)


def test_one_command_compares_two_templates_and_two_quantizations():
    templates = f"template_file={SUPPORT / 'prompt.jinja'},{SUPPORT / 'short-prompt.jinja'}"
    job = ["--schema-file", SUPPORT / "schema.json", "--temperature", "0", "--max-tokens", "100"]
    grid = ["--grid", templates, "--grid", "quantize=none,q4_0"]
    baseline, *others = tune(SUPPORT / "test-set.jsonl", *job, "--scorer", "json", *grid)["results"]
    print(baseline["score"], [(it["difference"], len(it["regressed"]), len(it["improved"])) for it in others])
    assert len(others) == 3
    assert all(result["regressed"] and result["difference"]["interval"] for result in others)


def test_a_written_workbook_opens_in_openpyxl_and_libreoffice(tmp_path):
    texts = ["=1+1", "007", "Zażółć", "@SUM(A1)"]
    (tmp_path / "in.jsonl").write_text("\n".join(json.dumps({"note": text}) for text in texts))
    job = ["--template", "{{ note }}", "--choice", "=2+2", "--review-below", "1", "-m", TINY]
    subprocess.run([BINARY, "batch", "in.jsonl", "-o", "out.xlsx", *job], cwd=tmp_path, check=True)
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert sheet.freeze_panes == "A2"
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [(text, "s") for text in texts]

    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    convert = ["--headless", "--convert-to", "csv:Text - txt - csv (StarCalc):44,34,76", "out.xlsx"]
    subprocess.run([shutil.which("soffice"), profile, *convert], cwd=tmp_path, check=True)
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [(row["note"], row["output"]) for row in csv.DictReader(file)] == [
            (text, "=2+2") for text in texts
        ]
