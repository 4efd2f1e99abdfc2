"""The explorer's main path: from a request that the API answered to the cause of a word."""

import json
import math
import shlex
import shutil
from pathlib import Path

from dialogue import CHAT_TOOL
from harness import CHAT, TINY
from oracle import ids, shows
from page_check import marked_span
from playwright.sync_api import expect

MARKUP = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
CALL = {
    "id": "call_1",
    "type": "function",
    "function": {"name": "get_weather", "arguments": '{"city": "Oslo"}'},
}
MESSAGES = [
    {"role": "system", "content": "Be brief. Never guess."},
    {"role": "user", "content": "Is it cold in Oslo? 🧊 I'm going at five."},
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call_1", "content": f"It is -4 degrees.\n{MARKUP}"},
    {"role": "user", "content": "Do I need a coat?"},
]
SETTINGS = {
    "seed": 2**64 - 59,
    "temperature": 0.9,
    "presence_penalty": 0.35,
    "frequency_penalty": 0.125,
    "repetition_penalty": 1.1,
    "max_tokens": 16,
}
REQUEST = {"messages": MESSAGES, "tools": [CHAT_TOOL], **SETTINGS}


def with_start_token(folder):
    """A copy of the tiny model whose tokenizer and template put token 1 before every text."""
    model = Path(shutil.copytree(TINY, folder / "starts"))
    config, template = model / "tokenizer_config.json", model / "chat_template.jinja"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"add_bos_token": True}))
    template.write_text("{{- bos_token }}" + template.read_text())
    return str(model)


def as_curl(route, body):
    return f"curl localhost:8080{route} \\\n  -H 'x-api-key: x' -d {shlex.quote(json.dumps(body))}"


def reply_ids(server, **request):
    return ids(server.post(CHAT, **request, trace=1)["choices"][0]["pellucid"]["trace"])


def assert_stays_text(page):
    assert page.locator("body :is(script, main img, dialog img)").count() == 0
    assert page.evaluate("window.ran") is None


def follow_main_path(explorer):
    server, page = explorer.server, explorer.page
    expected = reply_ids(server, **REQUEST)
    explorer.open()
    explorer.paste(as_curl(CHAT, REQUEST))
    assert explorer.ids("Reply") == expected

    # Two clicks.
    explorer.tokens("Reply").nth(5).click()
    page.get_by_role("button", name="What caused").click()
    explorer.settle()
    span = marked_span(page)
    assert span[0] <= 5 < span[1]
    why = server.post("/v1/inspect/why", **REQUEST, reply=expected, span={"tokens": span})
    steps = server.post(CHAT, **REQUEST, trace=1)["choices"][0]["pellucid"]["trace"][slice(*span)]
    shares = [
        it["model_probability"]
        for step in steps
        for it in step["candidates"]
        if it["id"] == step["token"]["id"]
    ]
    assert math.isclose(why["logprob"], sum(map(math.log, shares)), abs_tol=1e-4)

    card = explorer.card("The cause")
    assert card.locator("dd").all_text_contents() == [it["content"] for it in MESSAGES if it["content"]]
    marks = card.locator("mark").evaluate_all("all => all.map(it => [it.textContent, it.title])")
    for (text, title), part in zip(marks, why["parts"], strict=True):
        assert text == part["text"].lstrip() and shows(title.split()[0], part["effect"])
    assert card.locator("blockquote").last.text_content() == why["without"]["reply"]
    assert_stays_text(page)

    explorer.press("Make it a branch")
    expect(explorer.card("Side by side")).to_be_visible()
    assert server.post("/detokenize", tokens=explorer.ids("Reply"))["prompt"] == why["without"]["reply"]
    explorer.press("Undo")
    page.get_by_role("button", name="Branch with").first.click()
    explorer.settle()
    taken = explorer.ids("Reply")
    assert taken[:5] == expected[:5] and taken[5] != expected[5]
    assert taken == reply_ids(server, **REQUEST, start_token_ids=taken[:6])

    prompt = server.post("/tokenize", messages=MESSAGES, tools=[CHAT_TOOL])["tokens"]
    for view in ["Embeddings", "Sampler", "Transformer"]:
        explorer.press(view)
        assert explorer.ids() == prompt + taken
    weights = server.post(
        "/v1/inspect/attention", prompt=prompt + taken[:6], layer=1, mean=True, skip_first=True
    )
    titles = explorer.tokens().evaluate_all("all => all.map(it => it.title).filter(Boolean)")
    assert all(shows(*pair) for pair in zip(titles, weights["weights"][0][0], strict=True))
    page.reload()
    explorer.settle()
    assert explorer.ids() == prompt + taken, page.get_by_role("status").inner_text()
    assert_stays_text(page)
