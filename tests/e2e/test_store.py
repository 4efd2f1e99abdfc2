"""`serve --store`: replies are recorded and reused, whole or streamed, and bans stay unlisted."""

import json
import subprocess

from harness import BINARY, CHAT, COMPLETIONS, HELLO, Server, lasting

REQUEST = {"messages": HELLO, "max_tokens": 12, "seed": 3, "n": 2, "logprobs": True}


def runs(store, *words):
    return subprocess.run(
        [BINARY, "runs", *words, "--store", store],
        capture_output=True,
        text=True,
        check=False,
    )


def texts(chunks):
    choices = [choice for chunk in chunks for choice in chunk["choices"]]
    return [
        "".join(it["delta"].get("content") or "" for it in choices if it["index"] == index)
        for index in (0, 1)
    ]


def test_a_streamed_reply_is_stored_and_then_served_whole_or_streamed(tmp_path):
    with Server("--store", tmp_path / "s.db") as server:
        first, again = server.chunks(CHAT, **REQUEST), server.chunks(CHAT, **REQUEST)
        whole = server.post(CHAT, **REQUEST)
    with Server() as server:
        fresh = server.post(CHAT, **REQUEST)

    stamps = [
        (it["pellucid"].pop("run_id"), it["pellucid"].pop("cached")) for it in (first[-1], again[-1], whole)
    ]
    assert stamps == [(stamps[0][0], cached) for cached in (False, True, True)]
    assert texts(first) == texts(again) == [choice["message"]["content"] for choice in fresh["choices"]]
    assert lasting(whole) == lasting(fresh)
    assert runs(tmp_path / "s.db", "replay", stamps[0][0]).returncode == 0


def test_a_sampled_request_without_a_seed_is_recorded_but_never_answered(tmp_path):
    with Server("--store", tmp_path / "s.db") as server:
        replies = [server.post(COMPLETIONS, prompt="Hi", max_tokens=2) for _ in range(2)]
        assert [reply["pellucid"]["cached"] for reply in replies] == [False, False]
        assert len(json.loads(runs(tmp_path / "s.db", "list", "--json").stdout)) == 2


def test_one_callers_unknown_fields_do_not_reach_the_next(tmp_path):
    with Server("--store", tmp_path / "s.db") as server:
        assert "private_note" in json.dumps(server.post(CHAT, **REQUEST, private_note=1))
        second = server.post(CHAT, **REQUEST)
    assert second["pellucid"]["cached"] and "private_note" not in json.dumps(second)


def test_the_store_neither_lifts_a_servers_bans_nor_holds_them(tmp_path):
    store, bans = tmp_path / "s.db", tmp_path / "bans.txt"
    request = {"messages": HELLO, "regex": "[a-z]{12}", "temperature": 0}

    def ask(*flags):
        with Server("--store", store, *flags) as server:
            reply = server.post(CHAT, **request)
        return reply["choices"][0]["message"]["content"], reply["pellucid"]

    text, _ = ask()
    bans.write_text("zzsecretzz\nother\n")
    assert not ask("--ban-file", bans)[1]["cached"]
    bans.write_text(f"zzsecretzz\n{text[:3]}\n")
    banned, extras = ask("--ban-file", bans)
    assert text[:3] not in banned and not extras["cached"]
    assert ask("--ban-file", bans)[1]["cached"]
    assert ask()[0] == text

    assert not any(b"zzsecretzz" in path.read_bytes() for path in tmp_path.glob("s.db*"))
    assert runs(store, "show", extras["run_id"], "--step", "1").returncode == 2
    assert "--ban-file" in runs(store, "replay", extras["run_id"]).stderr
    assert runs(store, "replay", extras["run_id"], "--ban-file", bans).returncode == 0
