"""`batch` at scale, and `tune` on a real model. Run with -s to see the figures."""

import csv
import json
import os
import subprocess
import time
from pathlib import Path

import pytest
from harness import BINARY, ROOT, SMOL, TINY

SUPPORT = ROOT / "examples/support"
LAMBADA = Path(os.environ.get("PELLUCID_TEST_DATA", "")) / "tasks/lambada.jsonl"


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
