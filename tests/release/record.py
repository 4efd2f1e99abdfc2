"""Records a release for the tests in this folder. Run it once, when the release is made:

    PELLUCID_BIN=target/release/pellucid PYTHONPATH=tests python tests/release/record.py 0.2

The `pellucid` that Python imports must be of that release too.
Cases that an earlier release recorded are left out.
"""

import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import cases
import observe
from harness import ROOT


def write(path, lines):
    path.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))


def names(found):
    return [{owner: listed} for owner, listed in found.items()]


def unrecorded(found, file, **place):
    earlier = {line["name"] for _, line in observe.recorded(file) if place.items() <= line.items()}
    return {name: case for name, case in found.items() if name not in earlier}


def record_requests(release, folder, asked):
    replies = []
    for model, requests in asked.items():
        with observe.serve(model, folder) as server:
            for name, (path, body) in requests.items():
                answer = observe.answer(server, path, body)
                assert (answer["status"] != 200) == (name in cases.REFUSED), (model, name, answer)
                replies.append({"model": model, "name": name, "path": path, "body": body, "answer": answer})
            if model == "tiny-chat":
                write(release / "routes.jsonl", names(observe.routes(server)))
    write(release / "replies.jsonl", replies)


def record_store(release, folder, asked):
    store = Path(folder) / "runs.db"
    models = {}
    for model, requests in asked.items():
        stored = [it for name, it in requests.items() if name in cases.STORED and "stream" not in it[1]]
        with observe.serve(model, folder, "--store", store) as server:
            for path, body in stored:
                # A replay compares the mean log-probability, so the store need not hold each one.
                models[server.post(path, **body | {"logprobs": None})["pellucid"]["run_id"]] = model
    with closing(sqlite3.connect(store)) as database:
        # The replays name their model, and the recording should not hold this machine's paths.
        for run, model in models.items():
            database.execute(
                "UPDATE runs SET model = json_set(model, '$.name', ?) WHERE id = ?", [model, run]
            )
        database.execute("UPDATE runs SET model = replace(model, ?, '')", [f"{ROOT}/"])
        database.commit()
        database.execute("VACUUM INTO ?", [str(release / "runs.db")])
    write(release / "runs.jsonl", observe.exported(release / "runs.db"))


def record_commands(release):
    scripts = unrecorded(cases.COMMANDS, "outputs.jsonl").items()
    write(
        release / "outputs.jsonl",
        [{"name": name, "script": script, "printed": observe.printed(script)} for name, script in scripts],
    )
    write(
        release / "keys.jsonl",
        [
            {"name": name, "script": script, "keys": sorted(observe.keys(observe.printed(script)["output"]))}
            for name, script in unrecorded(cases.KEYS_ONLY, "keys.jsonl").items()
        ],
    )
    write(release / "commands.jsonl", names(observe.commands() | observe.commands("man")))


def main(version):
    release = observe.RELEASES / version
    release.mkdir()  # A recording is never made again.
    with tempfile.TemporaryDirectory() as folder:
        asked = {model: unrecorded(it, "replies.jsonl", model=model) for model, it in cases.REQUESTS.items()}
        record_requests(release, folder, asked)
        record_store(release, folder, asked)
    record_commands(release)
    write(release / "python.jsonl", names(observe.python_names()))


if __name__ == "__main__":
    main(*sys.argv[1:])
