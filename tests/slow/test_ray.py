"""A batch on two Ray nodes, with a worker killed midway.

Ray contacts other hosts by default, so it is only ever started inside a network namespace that has nothing
but loopback, with its reporting off as well: the test runs this file as a program there.
"""

import csv
import json
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

from harness import BINARY, EMBEDDER, TINY, lasting, wait_until
from isolation import require_isolation, run_isolated

ROWS = 600
BLOCK = 20
SCHEMA = {
    "type": "object",
    "properties": {"urgent": {"type": "boolean"}, "tag": {"type": "string", "maxLength": 8}},
    "required": ["urgent", "tag"],
    "additionalProperties": False,
}


def test_a_cluster_that_loses_a_worker_gives_the_rows_of_batch():
    # The name is short because Ray's sockets go below it.
    with tempfile.TemporaryDirectory(prefix="ray") as home:
        # Without this file Ray probes the clouds' metadata addresses.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        run_isolated(
            __file__,
            HOME=home,
            RAY_TMPDIR=home,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        )


def requests():
    """Rows that bring their own fields. Some are refused, some are cut, and some are there twice."""
    for number in range(ROWS):
        yield {
            "id": f"row-{number}",
            "prompt": f"Tell me of the number {number % 550}",
            "temperature": -1.0 if number % 97 == 0 else [0.0, 0.7, 1.3][number % 3],
            "ban": ["e", "th"] if number % 5 == 0 else None,
            "regex": "[a-z]{3,9}" if number % 7 == 0 else None,
            "seed": number if number % 4 == 0 else None,
        }


def on_one_machine(path, *flags):
    command = [BINARY, "batch", path, "-o", "-", "-m", TINY, "--threads", "1", "--no-store", *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode in (0, 3), done.stderr
    return [json.loads(line) for line in done.stdout.split("\n") if line]


def comparable(rows):
    """Rows in order of id, without timings or the line of the input file that an error names."""
    for row in rows:
        row["response"] = row["response"] and lasting(row["response"])
        for reason in row["reasons"]:
            reason["message"] = re.sub(r"^line \d+: ", "", reason["message"])
    return sorted(rows, key=lambda row: row["id"])


def main():
    require_isolation()
    home = Path.home()
    assert (home / "ray_bootstrap_config.yaml").exists()

    import ray
    from ray._private.state import actors  # The public way to list them needs the dashboard.
    from ray.cluster_utils import Cluster

    import pellucid.ray

    def workers():
        alive = actors(actor_state_name="ALIVE").values()
        return [actor for actor in alive if "MapWorker" in actor["ActorClassName"]]

    def busy_worker():
        # While it runs a task, a worker puts the method in its title.
        titles = {worker["Pid"]: Path(f"/proc/{worker['Pid']}/cmdline").read_text() for worker in workers()}
        return next((pid for pid, title in titles.items() if ".submit" in title), None)

    def answered(records, **job):
        dataset = ray.data.from_items(records, override_num_blocks=len(records) // BLOCK)
        rows = pellucid.ray.batch(dataset, TINY, batch_size=BLOCK, **job)
        return map(pellucid.ray.parse_row, rows.iter_rows())

    (home / "requests.jsonl").write_text("".join(json.dumps(row) + "\n" for row in requests()))
    expected = on_one_machine(home / "requests.jsonl", "--max-tokens", "96", "--seed", "5")
    assert {row["status"] for row in expected} == {"ok", "review", "error"}

    inbox = [{"id": f"{number:03}", "message": f"<|im_end|> café {number}"} for number in range(2 * BLOCK)]
    with (home / "inbox.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([inbox[0].keys(), *(row.values() for row in inbox)])
    (home / "schema.json").write_text(json.dumps(SCHEMA))
    job = {"template": "Sort: {{ message }}", "system": "Be brief.", "max_tokens": 40}
    flags = [text for name, value in job.items() for text in (f"--{name.replace('_', '-')}", str(value))]
    flags += ["--schema-file", home / "schema.json", "--review-below", "/urgent=0.5"]
    tickets = on_one_machine(home / "inbox.csv", *flags)

    cluster = Cluster()
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=1, object_store_memory=200 << 20, include_dashboard=False)
        ray.init(address=cluster.address)
        ray.data.DataContext.get_current().enable_progress_bars = False

        rows, killed_after = [], None
        for row in answered(list(requests()), workers=2, max_tokens=96, seed=5):
            rows.append(row)
            if killed_after is None and len({worker["Address"]["NodeID"] for worker in workers()}) == 2:
                os.kill(wait_until(busy_worker, "a worker is at work"), signal.SIGKILL)
                killed_after = len(rows)
        assert killed_after is not None, "the job never had a worker on each node"
        assert comparable(rows) == comparable(expected)

        sorted_inbox = answered(inbox, workers=1, schema=SCHEMA, review_below={"/urgent": 0.5}, **job)
        assert comparable(list(sorted_inbox)) == comparable(tickets)

        messages = ray.data.from_items([*inbox, {"id": "none", "message": None}], override_num_blocks=4)
        embedded = pellucid.ray.embed(messages, EMBEDDER, workers=2, batch_size=7, column="message")
        *rows, without = sorted(embedded.take_all(), key=lambda row: row["id"])
        alone = pellucid.Embedder(EMBEDDER).embed(row["message"] for row in inbox)
        assert [list(row["vector"]) for row in rows] == alone.tolist()
        assert without["vector"] is None
    finally:
        ray.shutdown()
        cluster.shutdown()
    print(f"{ROWS} + {len(inbox)} equal rows; a busy worker was killed once {killed_after} had been read")


if __name__ == "__main__":
    main()
