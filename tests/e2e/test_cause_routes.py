"""Adapters, vectors and the routes of causes, over HTTP."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import CHAT, HELLO, MESSAGES, RESPONSES, ROOT, Server, wait_until

ADAPTERS = ROOT / "fixtures/adapters"
FIELDS = {"messages": HELLO, "seed": 1, "max_tokens": 8, "logprobs": True}


@pytest.fixture(scope="module")
def server():
    with Server("--lora", f"mine={ADAPTERS / 'tiny-chat'}", "--vector", ADAPTERS / "vector.gguf") as server:
        yield server


def test_an_adapter_applies_only_where_it_is_named(server, tiny):
    plain, named = server.post(CHAT, model="other", **FIELDS), server.post(CHAT, model="mine", **FIELDS)
    assert plain["choices"] == tiny.post(CHAT, **FIELDS)["choices"] != named["choices"]
    assert named["choices"] == server.post(CHAT, adapter="mine", **FIELDS)["choices"]
    chunk = next(iter(server.openai.chat.completions.create(model="mine", stream=True, **FIELDS)))
    assert named["model"] == chunk.model == "mine" != plain["model"]
    assert [model.id for model in server.openai.models.list()] == [plain["model"], "mine"]


def test_an_adapters_name_is_a_model_in_every_api(server):
    for path, body in [(MESSAGES, {"messages": HELLO, "max_tokens": 2}), (RESPONSES, {"input": "Hi"})]:
        answer = server.post(path, model="mine", stop=list("aeiou"), **body)
        assert answer["model"] == answer["pellucid"]["settings"]["adapter"] == "mine"


@pytest.mark.parametrize("route", ["next", "score", "attention", "lens", "activations", "why"])
def test_every_inspection_sees_edits(server, route):
    def inspect(**fields):
        answer = server.post(f"/v1/inspect/{route}", prompt="It rains. Why?", seed=1, max_tokens=4, **fields)
        return {**answer, "computed_tokens": None}

    plain, off = inspect(), {"site": "feed_forward", "layer": 0, "scale": 0}
    assert inspect(steer={"vector": 0}) == plain
    assert plain not in (inspect(edits=[off]), inspect(model="mine"))


def test_why_explains_the_reply_that_chat_gives(server):
    reply = server.post(CHAT, **FIELDS)["choices"][0]
    why = server.post("/v1/inspect/why", prompt="Hello", seed=1, max_tokens=8)
    assert why["reply"] == reply["message"]["content"]
    assert why["logprob"] == pytest.approx(sum(token["logprob"] for token in reply["logprobs"]["content"]))


def test_patch_and_the_names_that_a_page_needs(server):
    patch = server.post("/v1/inspect/patch", clean="1+2=", corrupt="1+5=", answer="3")
    assert patch["restored"][-1][-1] == patch["clean"] != patch["corrupt"]
    model = server.http.get("/v1/inspect/model").json()
    assert (model["adapters"], model["vectors"], model["adapter"]) == (["mine"], ["vector"], None)


@pytest.mark.parametrize("route", ["why", "patch"])
def test_a_hang_up_ends_an_experiment_and_frees_its_memory(tiny, route):
    # Either would compute about a million tokens.
    text = " ".join(f"No {number}." for number in range(400))
    bodies = {
        "why": {"prompt": text, "reply": "Yes", "exhaustive": True},
        "patch": {"clean": f"1 {text}", "corrupt": f"2 {text}", "answer": "3"},
    }
    before = tiny.metric("computed_tokens_total")
    with tiny.send(f"/v1/inspect/{route}", **bodies[route]):
        wait_until(lambda: tiny.metric("sequences_running") > 1, "the trials begin")
    tiny.wait_until_idle()
    tiny.wait_for_metric("request_memory_used_bytes", 0)
    assert tiny.metric("computed_tokens_total") - before < 100_000


def test_more_experiments_than_the_memory_holds_take_turns():
    with Server("--request-memory", "16M") as server, ThreadPoolExecutor(8) as pool:

        def why(_):
            return server.post(
                "/v1/inspect/why", prompt="It rains. Why?", seed=1, max_tokens=600, stop=["e"]
            )["parts"]

        assert list(pool.map(why, range(16))) == [why(0)] * 16
        server.wait_for_metric("request_memory_used_bytes", 0)
