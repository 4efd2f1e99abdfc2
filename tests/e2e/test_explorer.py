"""The explorer in a real browser. What the page shows is compared with what the API answers."""

import json
import os
import subprocess
import sys

import pytest
from harness import BINARY, CHAT, COMPLETIONS, ROOT, Server
from main_path import MARKUP
from oracle import ids
from playwright.sync_api import expect

VIEWS = {
    "tokens": "Tokens",
    "embeddings": "Embeddings",
    "transformer": "Transformer",
    "sampler": "Sampler",
    "loop": "The loop",
}
PROMPT = "Write the first line of a ghost story."
MESSAGES = [{"role": "user", "content": PROMPT}]
SETTINGS = {"temperature": 0.8, "top_p": 0.9, "top_k": 0, "seed": 7}


def number(text):
    """A figure as the page rounds it."""
    digits = text.strip("<>%").replace("\N{MINUS SIGN}", "-").replace(",", "")
    return pytest.approx(float(digits) / (100 if "%" in text else 1), abs=0.001 if "%" in text else 0.0051)


def figure(card, name):
    return card.locator(f'[data-figure="{name}"] b').inner_text()


def assert_shows_step(explorer, step):
    rows = explorer.rows("candidates")
    assert len(rows) >= min(len(step["candidates"]), 8)
    for (_, logit, _, model, final, *_), candidate in zip(rows[:8], step["candidates"][:8], strict=True):
        assert (candidate["logit"], candidate["model_probability"]) == (number(logit), number(model))
        assert final == candidate["removed_by"] or candidate["final_probability"] == number(final)
    funnel = [
        (name, int(kept.replace(",", ""))) for name, kept, *_ in explorer.rows("funnel") if name != "model"
    ]
    assert funnel == [(stage["name"], stage["kept"]) for stage in step["stages"]]
    before, after = figure(explorer.page, "Entropy").split(" → ")
    assert (step["model"]["entropy_bits"], step["final"]["entropy_bits"]) == (number(before), number(after))
    expect(explorer.page.locator(".draw b")).to_have_text(f"{step['draw']:.4f}")


def trace(server, **fields):
    route, prompt = (COMPLETIONS, {}) if "prompt" in fields else (CHAT, {"messages": MESSAGES})
    reply = server.post(route, **prompt, trace=8, **{**SETTINGS, "max_tokens": 12, **fields})
    return reply["choices"][0]["pellucid"]["trace"]


def test_tokens_show_ids_origin_merges_and_cost(explorer, tiny):
    explorer.open(price_in="2.5", compare="the keeper")
    expected = tiny.post("/tokenize", messages=MESSAGES)["tokens"]
    assert explorer.ids() == expected
    assert explorer.ids("Tokens of the second text") == tiny.post("/tokenize", prompt="the keeper")["tokens"]
    own = explorer.tokens().and_(explorer.page.locator(":not(.template)")).all_text_contents()
    assert "".join(own) == PROMPT

    card = explorer.card("As the model reads it")
    assert len(PROMPT) / len(own) == number(figure(card, "Characters a token"))
    assert len(expected) / 4096 == number(figure(card, "Of the context"))
    assert float(figure(card, "Cost as input")) == pytest.approx(len(expected) * 2.5e-6, rel=0.005)

    explorer.tokens().get_by_text(" the", exact=True).first.click()
    expect(explorer.page.locator('[data-figure="Bytes"] b')).to_have_text("20 74 68 65")
    assert explorer.page.locator(".merges li > .chip").all_text_contents() == ["·", "t", "h", "e"]


def test_embeddings_show_neighbours_a_map_and_vectors(explorer, tiny):
    explorer.open(view="embeddings", words="the, and, of, sky")
    expected = tiny.post("/v1/inspect/neighbors", prompt="king - man + woman")["neighbors"]
    assert [number(row[2]) for row in explorer.rows("neighbors")] == [it["similarity"] for it in expected]

    points = tiny.post("/v1/inspect/embeddings", words=["the", "and", "of", "sky"], project=2)["vectors"]
    titles = [point.get_attribute("title") for point in explorer.page.locator(".word-map li").all()]
    assert [[number(value) for value in title.split(", ")] for title in titles] == points

    explorer.tokens().nth(4).click()
    explorer.settle()
    for shown, layer in enumerate([0, tiny.http.get("/v1/inspect/model").json()["layers"]]):
        vector = tiny.post("/v1/inspect/embeddings", messages=MESSAGES, layer=layer)["vectors"][4]
        values = explorer.page.locator(".values").nth(shown).inner_text().split(", ")[:5]
        assert [number(value) for value in values] == vector[:5]
    nearest = tiny.post("/v1/inspect/neighbors", prompt=[explorer.ids()[4]])["neighbors"][0]
    assert nearest["similarity"] == number(explorer.rows("neighbors")[0][2])


def test_the_transformer_shows_attention_and_the_lens(explorer, tiny):
    explorer.open(view="transformer")
    explorer.tokens().nth(9).click()
    explorer.page.get_by_role("slider", name="Layer").fill("0")
    explorer.page.get_by_role("combobox", name="Head").select_option("1")
    explorer.page.get_by_label("Leave out the first token").uncheck()
    explorer.settle()
    weights = tiny.post("/v1/inspect/attention", messages=MESSAGES, token=9)["weights"][0][1]
    assert [number(token.get_attribute("title")) for token in explorer.tokens().all()[:10]] == weights
    expect(explorer.page.get_by_role("img", name="Attention by layer")).to_have_attribute("width", "10")

    layers = tiny.post("/v1/inspect/lens", prompt=explorer.ids()[:10], top=3)["layers"]
    shown = explorer.page.locator(".lens small").all_text_contents()
    assert [number(text) for text in shown] == [it["probability"] for layer in layers for it in layer["top"]]


def test_sliders_reshape_the_step_without_another_pass(explorer, tiny):
    explorer.open(view="sampler")
    assert_shows_step(explorer, tiny.post("/v1/inspect/next", messages=MESSAGES, **SETTINGS))
    passes = tiny.metric("forward_passes_total")
    explorer.page.get_by_role("slider", name="top_k").fill("3")
    explorer.page.get_by_role("slider", name="temperature").fill("1.5")
    explorer.page.get_by_role("radio", name="llama.cpp").check()
    explorer.settle()
    changed = {**SETTINGS, "top_k": 3, "temperature": 1.5, "sampler_order": "llama.cpp"}
    assert_shows_step(explorer, tiny.post("/v1/inspect/next", messages=MESSAGES, **changed))
    assert tiny.metric("forward_passes_total") == passes


def test_the_sandbox_needs_no_model(explorer):
    explorer.open(view="sampler", source="logits", logits="a=8, b=4.5, c=-2", temperature=1, top_p=1)
    assert [row[3] for row in explorer.rows("candidates")] == ["97.1%", "2.9%", "0.004%"]

    explorer.page.get_by_role("radio", name="Word counts").check()
    explorer.settle()
    assert figure(explorer.page, "Entropy") == "3.23 → 3.23"
    explorer.page.get_by_role("slider", name="temperature").fill("0")
    explorer.press("Write twenty")
    expect(explorer.page.get_by_label("Text so far")).to_have_value("the" + " tide comes in the" * 5)


def test_a_reply_is_explained_and_branched_and_its_link_brings_it_back(explorer, tab, tiny):
    explorer.open(max_tokens=12)
    explorer.press("Generate")
    first = trace(tiny)
    assert explorer.ids("Reply") == ids(first)
    explorer.tokens("Reply").nth(4).click()
    assert_shows_step(explorer, first[4])

    other = next(it["id"] for it in first[4]["candidates"] if it["id"] != first[4]["token"]["id"])
    explorer.page.get_by_role("button", name="Branch with").first.click()
    explorer.settle()
    second = trace(tiny, start_token_ids=[*ids(first)[:4], other])
    assert explorer.ids("Reply") == ids(second) != ids(first)
    expect(explorer.page.locator("branch-tree li li")).to_have_count(1)

    explorer.tokens("Reply").nth(7).click()
    explorer.press("Share")
    later = tab()
    later.page.goto(explorer.card("Link").locator("pre").inner_text())
    later.settle()
    assert later.ids("Reply") == ids(second)
    assert_shows_step(later, second[7])
    later.page.locator("branch-tree button").first.click()
    assert later.ids("Reply") == ids(first)

    later.press("What was it attending to?")
    prompt = tiny.post("/tokenize", messages=MESSAGES)["tokens"]
    assert later.ids() == prompt + ids(first)
    expect(later.tokens().nth(len(prompt) + 6)).to_have_attribute("aria-selected", "true")
    later.page.go_back()
    expect(later.page.get_by_role("heading", name="The loop")).to_be_visible()


def test_stepping_gives_the_reply_that_running_does(explorer, tiny):
    explorer.open(view="loop", max_tokens=12)
    for count in [1, 2, 3]:
        explorer.press("Step")
        expect(explorer.tokens("Reply")).to_have_count(count)
    explorer.press("Resume")
    assert explorer.ids("Reply") == ids(trace(tiny))


def test_a_schema_and_a_ban_show_what_they_removed_and_hold_in_a_branch(explorer, tiny):
    schema = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
    explorer.open(view="loop", chat="false", max_tokens=30)
    explorer.page.get_by_text("Settings, schema and bans").click()
    explorer.page.get_by_label("JSON Schema").fill(json.dumps(schema))
    explorer.page.get_by_label("Banned strings").fill("e\n")
    explorer.press("Generate")
    steps = trace(tiny, prompt=PROMPT, max_tokens=30, json_schema=schema, ban=["e"])
    assert explorer.ids("Reply") == ids(steps)
    removed = [step["candidates"][0]["removed_by"] in ("constraint", "bans", "closing") for step in steps]
    assert 0 < explorer.page.locator("token-strip .overruled").count() == sum(removed)
    explorer.tokens("Reply").first.click()
    assert_shows_step(explorer, steps[0])

    explorer.tokens("Reply").nth(12).click()
    explorer.page.get_by_role("button", name="Branch with").first.click()
    explorer.settle()
    text = tiny.post("/detokenize", tokens=explorer.ids("Reply"))["prompt"]
    assert explorer.ids("Reply") != ids(steps) and "a" in json.loads(text) and "e" not in text.lower()


def test_markup_in_a_prompt_or_a_reply_stays_text(explorer):
    typed = dict.fromkeys(["prompt", "compare", "expression", "corpus"], MARKUP)
    explorer.open(**typed, words=f"{MARKUP}, a, b", schema=json.dumps({"const": MARKUP}))
    explorer.press("Generate")
    assert json.loads("".join(explorer.tokens("Reply").all_text_contents()).replace("↵", "")) == MARKUP
    for heading in VIEWS.values():
        explorer.press(heading)
        assert explorer.page.locator("main :is(script, img)").count() == 0
    assert explorer.page.evaluate("window.ran") is None


@pytest.mark.parametrize("view", VIEWS)
def test_what_is_copied_runs_and_gives_the_same_answer(explorer, view):
    quoting = (
        {"prompt": '-It\'s "$HOME" `id` \\ é\n', "chat": "false"}
        if view != "sampler"
        else {"system": "Be 'brief'"}
    )
    explorer.open(view=view, max_tokens=5, ban="a'b", token=3 if view == "transformer" else -1, **quoting)
    explorer.press("Share")
    curl, python, command = (
        explorer.card(name).locator("pre").text_content() for name in ["curl", "Python", "Command line"]
    )

    def output(*words):
        env = {**os.environ, "PATH": f"{BINARY.parent}{os.pathsep}{os.environ['PATH']}"}
        answer = json.loads(subprocess.run(words, env=env, check=True, stdout=subprocess.PIPE).stdout)
        if view == "tokens":
            return [token["id"] for token in (answer[0] if isinstance(answer, list) else answer)["tokens"]]
        return answer.get("choices", answer)

    as_json = command.replace(" \\\n", " --json \\\n", 1)
    assert output("bash", "-c", curl) == output(sys.executable, "-c", python) == output("bash", "-c", as_json)


def test_a_server_with_a_key_asks_for_it_and_keeps_it_out_of_links(tab):
    with Server(key="open-sesame") as server:
        explorer = tab(server)
        explorer.page.goto(server.url + "/#max_tokens=3")
        for key in ["wrong", "open-sesame"]:
            explorer.page.get_by_label("API key").fill(key)
            explorer.page.keyboard.press("Enter")
            if key == "wrong":
                expect(explorer.page.get_by_role("alert")).to_have_text("the API key is wrong")
                assert "401" in explorer.faults.pop()
        explorer.press("Generate")
        explorer.press("Share")
        expect(explorer.tokens("Reply")).to_have_count(3)
        assert "$PELLUCID_API_KEY" in explorer.page.content()
        assert "sesame" not in explorer.page.content() + explorer.page.url


def test_a_refusal_a_damaged_link_and_a_lost_server_are_explained(tab):
    with Server() as server:
        explorer = tab(server)
        explorer.open(
            view="sampler", source="logits", logits="a=b", top_p="[", branches='[{"fields": {"store": "x"}}]'
        )
        alerts = explorer.page.get_by_role("alert")
        expect(explorer.page.get_by_role("status")).to_contain_text("top_p, branches")
        expect(alerts).to_contain_text("not a finite number")
    explorer.page.get_by_label("Tokens and their logits").fill("a=1")
    expect(alerts.last).to_contain_text("the server does not answer")
    explorer.expect_fault("Failed to load resource")


def test_the_keyboard_reaches_a_step_and_branches(explorer):
    explorer.open(max_tokens=6)
    keyboard = explorer.page.keyboard

    def tab_to(target):
        for _ in range(30):
            keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {target}")

    tab_to(explorer.page.get_by_role("textbox", name="Prompt"))
    keyboard.press("Control+Enter")
    expect(explorer.tokens("Reply")).to_have_count(6)
    tab_to(explorer.page.get_by_role("listbox", name="Reply"))
    keyboard.press("Home")
    keyboard.press("ArrowRight")
    expect(explorer.card("Why this token")).to_contain_text("step 2")
    tab_to(explorer.page.get_by_role("button", name="Branch with").first)
    keyboard.press("Enter")
    expect(explorer.page.locator(".branch")).to_have_count(2)


def test_a_model_without_a_template_gets_plain_text(tab):
    with Server("--threads", 1, model=str(ROOT / "fixtures/models/gpt2")) as server:
        explorer = tab(server)
        explorer.open(max_tokens=12)
        expect(explorer.page.get_by_role("radio", name="Chat")).to_have_count(0)
        explorer.press("Generate")
        for heading in VIEWS.values():
            explorer.press(heading)
        assert explorer.ids("Reply") == ids(trace(server, prompt=PROMPT))


def test_every_view_fits_a_phone_even_with_no_prompt(tab):
    explorer = tab(width=360, height=740, color_scheme="dark")
    explorer.open(max_tokens=20)
    explorer.press("Generate")
    for _ in range(2):
        for heading in VIEWS.values():
            explorer.press(heading)
            assert explorer.page.evaluate("document.documentElement.scrollWidth") <= 360, heading
        explorer.page.get_by_role("radio", name="Plain text").check()
        explorer.page.get_by_role("textbox", name="Prompt").fill("")
