"""The explorer on real traffic: whole conversations, stored runs, causes, experiments and sources."""

import json
import os
import re
import subprocess
from types import SimpleNamespace

from dialogue import CHAT_TOOL, MESSAGES_TOOL, RESPONSES_TOOL
from harness import BINARY, CHAT, MESSAGES, RESPONSES, ROOT, TINY, Server
from main_path import (
    CALL,
    MARKUP,
    REQUEST,
    SETTINGS,
    as_curl,
    assert_stays_text,
    follow_main_path,
    reply_ids,
)
from oracle import shows
from page_check import cell_tooltip
from playwright.sync_api import expect
from walk import walk

SYSTEM, QUESTION, _, RESULT, LAST = (message["content"] for message in REQUEST["messages"])
GHOST = {
    "messages": [{"role": "user", "content": "Write the first line of a ghost story."}],
    **{"temperature": 0.8, "top_p": 0.9, "seed": 7, "max_tokens": 8},
}


def test_a_pasted_request_leads_to_the_cause_of_a_word(explorer):
    follow_main_path(explorer)


def test_a_short_random_walk_shows_only_what_the_api_says(browser):
    taken, numbers = walk(browser, seed=2, length=12, first=["generate", "take", "cause", "restart"])
    assert len(taken) > 4 and numbers > 300


def test_the_other_apis_requests_give_their_replies(explorer, tiny):
    responses = {
        "instructions": SYSTEM,
        "input": [
            {"role": "user", "content": QUESTION},
            {"type": "function_call", "call_id": "call_1", **CALL["function"]},
            {"type": "function_call_output", "call_id": "call_1", "output": RESULT},
            {"role": "user", "content": LAST},
        ],
        "tools": [RESPONSES_TOOL],
    }
    call = {"type": "tool_use", "id": "call_1", "name": "get_weather", "input": {"city": "Oslo"}}
    messages = {
        "system": SYSTEM,
        "messages": [
            {"role": "user", "content": QUESTION},
            {"role": "assistant", "content": [call]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "call_1", "content": RESULT}],
            },
        ],
        "tools": [MESSAGES_TOOL],
    }
    explorer.open()
    for route, body in [(RESPONSES, responses | SETTINGS), (MESSAGES, messages | SETTINGS)]:
        steps = tiny.post(route, **body, trace=1)["pellucid"]["trace"]
        explorer.paste(json.dumps(body) if route == MESSAGES else as_curl(route, body))
        assert explorer.ids("Reply") == [step["token"]["id"] for step in steps]


def test_a_conversation_and_any_field_can_be_typed(explorer, tiny):
    page = explorer.page
    explorer.open(view="loop", max_tokens=8, prompt=QUESTION)
    for name in ["More turns", "Add a turn", "+ Call"]:
        explorer.press(name)
    page.get_by_label("Turn 2, call 1: name").fill("get_weather")
    page.get_by_label("Turn 2, call 1: arguments").fill(CALL["function"]["arguments"])
    explorer.press("Add a turn")
    page.get_by_label("Turn 3", exact=True).fill(RESULT)
    page.get_by_label("Tools, as a JSON list").fill(json.dumps([CHAT_TOOL]))
    page.get_by_text("Settings, schema and bans").click()
    for group in page.locator(".groups summary").all():
        group.click()
    fields = {field["name"] for field in tiny.http.get("/v1/inspect/model").json()["fields"]}
    for name in fields - {"trace"}:
        expect(page.locator(f'.settings [name="{name}"]').first).to_be_attached()
    page.get_by_label("seed", exact=True).fill("12345678901234567")
    page.get_by_label("temperature, exactly").fill("0.123456")
    page.locator('[name="enable_thinking"]').select_option("true")
    explorer.press("Generate")
    typed = {
        "seed": 12345678901234567,
        "temperature": 0.123456,
        "enable_thinking": True,
        "tools": [CHAT_TOOL],
    }
    assert explorer.ids("Reply") == reply_ids(tiny, **GHOST | typed | {"messages": REQUEST["messages"][1:4]})


def test_a_stored_run_opens_from_the_list_and_from_the_command(tab, tiny, tmp_path):
    store, expected = tmp_path / "runs.db", reply_ids(tiny, **REQUEST)
    with Server("--store", store, "--show-runs") as server:
        run = server.post(CHAT, **REQUEST)["pellucid"]["run_id"]
        server.post(CHAT, prompt=MARKUP, max_tokens=2)
        explorer = tab(server)
        explorer.open()
        explorer.press("Open")
        runs = explorer.page.locator(".runs button")
        expect(runs).to_contain_text([MARKUP, LAST])
        assert_stays_text(explorer.page)
        explorer.page.get_by_label("Search the runs").fill("oslo")
        expect(runs).to_have_count(1)
        runs.click()
        expect(explorer.page.locator(".confirmed")).to_contain_text(run)
        assert explorer.ids("Reply") == expected

    # With nothing on the PATH, no browser of the user's is started.
    command = [BINARY, "runs", "show", run, "--open", "--store", store, "--threads", "1"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"PATH": ""}
    ) as process:
        try:
            found = next(
                filter(None, (re.search(r"(http://[\d.:]+)/#\S+\d", line) for line in process.stderr))
            )
            explorer = tab(SimpleNamespace(url=found[1]))
            explorer.page.goto(found[0])
            expect(explorer.page.locator(".confirmed")).to_contain_text(run)
            assert explorer.ids("Reply") == expected
        finally:
            process.kill()


def test_a_json_field_and_dragged_words_have_causes(explorer, tiny):
    schema = {"type": "object", "properties": {"a/b": {"enum": ["red", "blue"]}}, "required": ["a/b"]}
    explorer.open(max_tokens=30, schema=json.dumps(schema))
    explorer.press("Generate")
    explorer.press("/a~1b")
    why = tiny.post("/v1/inspect/why", **GHOST | {"max_tokens": 30}, json_schema=schema, field="/a~1b")
    expect(explorer.card("The cause")).to_contain_text(
        f"log-probability of \N{MINUS SIGN}{-why['logprob']:.2f}"
    )

    first, last = (explorer.tokens("Reply").nth(at).bounding_box() for at in (1, 4))
    explorer.page.mouse.move(first["x"] + 1, first["y"] + 8)
    explorer.page.mouse.down()
    explorer.page.mouse.move(last["x"] + last["width"] - 1, last["y"] + 8, steps=3)
    explorer.page.mouse.up()
    expect(explorer.page.locator(".spanned")).to_have_text(explorer.tokens("Reply").all_text_contents()[1:5])


def test_steering_and_a_head_switched_off_are_branches(tab):
    with Server("--vector", f"calm={ROOT / 'fixtures/adapters/vector.gguf'}") as server:
        explorer = tab(server)
        explorer.open(view="transformer", max_tokens=8, layer=0, head=2)
        explorer.press("Switch off head 2 of layer 0")
        explorer.press("Compare the replies")
        edits = [{"site": "head", "layer": 0, "head": 2, "scale": 0}]
        assert explorer.ids("Reply") == reply_ids(server, **GHOST, edits=edits) != reply_ids(server, **GHOST)
        expect(explorer.card("Side by side")).to_contain_text("edits none → head 2 of layer 0 off")

        explorer.page.get_by_text("Settings, schema and bans").click()
        explorer.page.get_by_role("slider", name="steer calm").fill("2")
        explorer.press("Generate a branch")
        assert explorer.ids("Reply") == reply_ids(server, **GHOST, edits=edits, steer={"calm": 2})
        expect(explorer.page.locator('[data-branch="3"]')).to_contain_text('steer none → {"calm":2}')


def test_patching_on_a_model_with_recurrent_layers(tab):
    with Server("--threads", 1, model=str(ROOT / "fixtures/models/lfm2")) as server:
        explorer, texts = tab(server), {"clean": "1+2=", "corrupt": "1+5=", "answer": "3"}
        explorer.open(view="transformer", **texts)
        expect(explorer.page.locator(".lens th.recurrent")).to_have_text(["0", "2"])
        assert "keeps a state" in cell_tooltip(explorer.page, "Attention by layer", 0.9, 0.1)
        explorer.page.get_by_role("heading", name="Patching").click()
        explorer.press("Run the patches")
        for layer, row in enumerate(server.post("/v1/inspect/patch", **texts)["restored"]):
            tooltip = cell_tooltip(explorer.page, "Patching by layer", 0.9, (layer + 0.5) / 3)
            assert shows(tooltip.split()[-1].strip("()"), row[-1])


def test_a_branch_can_be_another_served_models(tab):
    other = str(ROOT / "fixtures/models/gemma3")
    with Server("-m", other) as server:
        explorer, request = tab(server), GHOST | {"messages": None, "prompt": "the sky", "raw": True}
        explorer.open(chat="false", prompt="the sky", max_tokens=8)
        explorer.press("Generate")
        explorer.page.get_by_role("combobox", name="Model").select_option(label=other)
        explorer.press("Generate")
        assert explorer.ids("Reply") == reply_ids(server, **request, model=other)
        explorer.press("Compare with branch 1")
        expect(explorer.card("Side by side")).to_contain_text(f"model {TINY} → {other}")
        explorer.page.locator(".branch > :first-child").first.click()
        explorer.press("Tokens")
        assert explorer.ids("Tokens of the reply") == reply_ids(server, **request, model=TINY)
        expect(explorer.page.locator(".model")).to_contain_text("2 layers")


def test_citations_are_marked_in_their_passages(tab, tmp_path):
    question, index = "When does the ferry leave?", tmp_path / "index.db"
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/<b>ferry.txt").write_text(
        f"🚢 It is red. {MARKUP} The ferry leaves at noon. Dogs may come."
    )
    subprocess.run([BINARY, "index", tmp_path / "docs", "-o", index], check=True, capture_output=True)
    with Server("--index", index) as server:
        explorer, page = (explorer := tab(server)), explorer.page
        explorer.open(prompt=question, decline_below=0)
        explorer.press("Ask the documents")
        answer = server.post("/v1/ask", question=question, decline_below=0)
        assert page.locator(".passages blockquote").all_text_contents() == [
            it["text"] for it in answer["passages"]
        ]
        quotes = [it["quote"] for it in sorted(answer["citations"], key=lambda it: it["start"])]
        assert page.locator(".passages mark").all_text_contents() == quotes != []
        expect(page.locator("[data-figure=Relevance] b")).to_have_text(f"{answer['relevance']:.3f}")
        assert_stays_text(page)
        explorer.press("Open it in the loop")
        expect(explorer.tokens("Reply").first).to_be_visible()
        explorer.settle()
        assert server.post("/detokenize", tokens=explorer.ids("Reply"))["prompt"].startswith(answer["answer"])
