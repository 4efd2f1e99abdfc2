"""Faults that release 0.1's explorer had. The random walk covers stale numbers and lost branches."""

import json

from harness import CHAT, ROOT, SMOL, Server
from oracle import ids
from playwright.sync_api import expect

BOXES = "all => all.map(it => it.getBoundingClientRect().toJSON())"


def figure(card, name):
    return card.locator(f'[data-figure="{name}"] b')


def test_a_lost_server_another_key_and_another_model_are_noticed(tab):
    with Server() as server:
        explorer, page = (explorer := tab(server)), explorer.page
        explorer.open(view="transformer", max_tokens=4)
    explorer.tokens().nth(5).click()
    explorer.settle()
    assert set(explorer.tokens().evaluate_all("all => all.map(it => it.title + it.style.cssText)")) == {
        "--heat: 0;"
    }
    explorer.press("Generate")
    with Server(port=server.port, key="new"):
        page.get_by_role("button", name="Try again").first.click()
        page.get_by_label("API key").fill("new")
        expect(page.locator("main")).to_be_hidden()
        page.keyboard.press("Enter")
        expect(explorer.tokens("Reply")).to_have_count(4)
        explorer.settle()
    with Server("--threads", 1, port=server.port, model=str(ROOT / "fixtures/models/gpt2")) as other:
        page.get_by_role("button", name="Branch with").first.click()
        page.get_by_role("button", name="Go on with the new model").click()
        expect(page.locator(".model")).to_contain_text("gpt2")
        expect(explorer.card("Reply")).to_contain_text("another model made this branch")
        assert other.metric("forward_passes_total") == 0
    explorer.expect_fault("Failed to load resource")


def test_tokens_are_counted_like_for_like(explorer, tiny):
    prompt, card = explorer.page.get_by_role("textbox", name="Prompt"), explorer.card("As the model reads it")
    explorer.open(prompt="the sky ", compare="the sky ")
    count = tiny.post("/tokenize", prompt="the sky ")["count"]
    expect(explorer.page.locator(".likes [data-figure]:first-child b")).to_have_text([f"{count} tokens"] * 2)
    assert "".join(card.locator("token-strip span:not(.template)").all_text_contents()) == "the sky "
    explorer.page.get_by_role("radio", name="Plain text").check()
    prompt.fill("~" * 4792)
    expect(figure(card, "Of the context")).to_have_text("117.0%")
    prompt.fill("")
    expect(explorer.tokens()).to_have_count(0)


def test_typed_logits_are_read_as_people_write_them(explorer):
    explorer.open(view="sampler", source="logits", temperature=1, top_p=1)
    for typed in ["8, 4.5, -2", "8; 4,5; \N{MINUS SIGN}2"]:
        explorer.page.get_by_label("Tokens and their logits").fill(typed)
        explorer.settle()
        assert [row[3] for row in explorer.rows("candidates")] == ["97.1%", "2.9%", "0.004%"]


def test_every_rival_under_a_schema_can_be_taken_with_the_branchs_own_settings(explorer):
    explorer.open(chat="false", max_tokens=8, top_p=1, schema=json.dumps({"enum": [1, 2, 3]}))
    explorer.press("Generate")
    explorer.tokens("Reply").first.click()
    explorer.page.get_by_text("Settings, schema and bans").click()
    explorer.page.get_by_label("JSON Schema").fill('{"const": true}')
    explorer.settle()
    expect(explorer.page.locator(".draw .line span")).to_have_count(3)
    rivals = {"1", "2", "3"} - {explorer.tokens("Reply").first.text_content()}
    expect(explorer.page.get_by_role("button", name="Branch with")).to_have_count(2)
    explorer.press(f"Branch with {min(rivals)}")
    expect(explorer.tokens("Reply").first).to_have_text(min(rivals))
    expect(explorer.card("Reply")).to_contain_text("Not yet generated")


def test_a_ban_is_trimmed_and_what_it_would_rewind_is_not_offered(explorer, tiny):
    explorer.open(
        view="loop", chat="false", max_tokens=12, top_p=1, schema=json.dumps({"enum": [17, 27, 37]})
    )
    explorer.page.get_by_text("Settings, schema and bans").click()
    explorer.page.get_by_label("Banned strings").fill("27 ")
    explorer.press("Generate")
    expect(explorer.page.locator(".settings summary .status").first).to_contain_text('ban ["27"]')
    body = {"prompt": "x", "json_schema": {"enum": [17, 27, 37]}, "ban": ["27"]}
    one, two, three = (tiny.post("/tokenize", prompt=digit)["tokens"][0] for digit in "123")
    assert tiny.post("/v1/inspect/allowed", **body, tokens=[one, two, three])["allowed"] == [one, three]
    explorer.tokens("Reply").first.click()
    explorer.settle()
    other = {"1": "3", "3": "1"}[explorer.tokens("Reply").first.text_content()]
    offered = explorer.page.get_by_role("button", name="Branch with").evaluate_all(
        "all => all.map(it => it.ariaLabel)"
    )
    assert offered == [f"Branch with {other}"]


def test_a_drawn_seed_is_kept_and_a_step_is_the_replys_own(explorer, tiny):
    explorer.open(max_tokens=8, seed=-1, prompt="Hello", temperature=1, top_p=1)
    explorer.press("Generate")
    seed = int(explorer.page.locator('[name="seed"]').input_value())
    reply = tiny.post(CHAT, prompt="Hello", seed=seed, max_tokens=8, trace=1)["choices"][0]["pellucid"][
        "trace"
    ]
    assert explorer.ids("Reply") == ids(reply)
    explorer.tokens("Reply").first.click()
    explorer.press("Try other settings here")
    expect(explorer.page.locator("tr.chosen .chip")).to_have_attribute("title", f"Token {ids(reply)[0]}")


def test_embeddings_keep_the_sum_and_are_legible_on_a_phone(tab):
    explorer, page = (explorer := tab(width=360, height=740)), explorer.page
    words = sorted(
        {word.strip(".,") for word in (ROOT / "fixtures/prose.txt").read_text().split() if word.isalpha()}
    )
    explorer.open(view="embeddings", words=", ".join(words[:25]), expression="the + sky", prompt="✓")
    explorer.tokens().nth(4).click()
    explorer.settle()
    assert page.get_by_label("Word or sum").input_value() == "the + sky"
    assert "\N{REPLACEMENT CHARACTER}" not in page.locator(".view").inner_text()
    (frame,), labels = (page.locator(it).evaluate_all(BOXES) for it in [".word-map", ".word-map span"])
    assert len(labels) == 25
    for at, a in enumerate(labels):
        assert frame["left"] <= a["left"] and a["right"] <= frame["right"]
        for b in labels[:at]:
            assert (
                min(
                    a["right"] - b["left"],
                    b["right"] - a["left"],
                    a["bottom"] - b["top"],
                    b["bottom"] - a["top"],
                )
                < 0.5
            )

    explorer.press("Transformer")
    assert "\N{REPLACEMENT CHARACTER}" not in page.locator(".view").inner_text()
    expect(page.locator(".heat-map .keys span").last).to_be_visible()


def test_a_long_merge_tree_is_whole_on_a_phone(tab):
    with Server("--threads", 1, model=SMOL) as server:
        explorer, word = tab(server, width=360, height=740), " responsibilities"
        explorer.open(chat="false", prompt=word)
        (token,) = server.post("/v1/inspect/tokens", prompt=word, merges=True)["tokens"]
        (frame,), chips = (
            explorer.page.locator(it).evaluate_all(BOXES) for it in [".merges", ".merges .chip"]
        )
    assert len(chips) == 2 * len(token["merges"]) + 1 == 2 * len(word) - 1
    assert all(frame["left"] <= it["left"] and it["right"] <= frame["right"] <= 360 for it in chips)
