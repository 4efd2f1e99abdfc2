"""The routes, as plain HTTP."""

import json
import math

import jsonschema
import openapi_spec_validator
import pytest
from harness import CHAT, COMPLETIONS, HELLO, ROOT, lasting


def test_a_prompt_past_the_context_is_refused_with_both_sizes(gpt2):
    response = gpt2.http.post(COMPLETIONS, json={"prompt": " a" * 1100})
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (400, "context_length_exceeded")
    assert "1,100" in error["message"]
    assert "1,024" in error["message"]


def test_echo_scores_every_prompt_token_but_the_first(gpt2):
    reply = gpt2.openai.completions.create(model="x", prompt="a b c", echo=True, logprobs=1, max_tokens=0)
    [choice] = reply.choices
    assert (choice.text, choice.logprobs.tokens) == ("a b c", ["a", " b", " c"])
    assert choice.logprobs.text_offset == [0, 1, 3]
    assert [logprob is None for logprob in choice.logprobs.token_logprobs] == [True, False, False]


def test_echoed_logprobs_are_those_of_transformers(gpt2):
    expected = json.loads((ROOT / "fixtures/expected/gpt2.json").read_text())
    reply = gpt2.post(COMPLETIONS, prompt=expected["ids"][:24], echo=True, logprobs=0, max_tokens=0)
    logprobs = reply["choices"][0]["logprobs"]["token_logprobs"]
    assert logprobs[1:] == pytest.approx(expected["logprobs"][1:24], abs=0.05)


def test_a_split_character_streams_whole_and_its_bytes_join(gpt2):
    choices = [
        chunk["choices"][0] for chunk in gpt2.chunks(COMPLETIONS, prompt="a", regex="🦀{3}", logprobs=0)
    ]
    entries = [entry for choice in choices if choice["logprobs"] for entry in choice["logprobs"]["content"]]
    assert "".join(choice["text"] for choice in choices) == "🦀🦀🦀"
    assert bytes(byte for entry in entries for byte in entry["bytes"]).decode() == "🦀🦀🦀"


def test_a_list_of_prompts_gives_what_each_gives_alone(tiny):
    fields = {"n": 2, "seed": 3, "echo": True, "logprobs": 1}
    prompts = ["One", "Two of them"]
    alone = [
        choice for text in prompts for choice in tiny.post(COMPLETIONS, prompt=text, **fields)["choices"]
    ]
    ids = [tiny.post("/tokenize", prompt=text)["tokens"] for text in prompts]
    for listed in [prompts, ids]:
        reply = tiny.post(COMPLETIONS, prompt=listed, **fields)
        assert reply["choices"] == [{**choice, "index": index} for index, choice in enumerate(alone)]
        assert reply["usage"]["completion_tokens"] == 4 * 16

    texts = [""] * 4
    for chunk in tiny.chunks(COMPLETIONS, prompt=prompts, **fields):
        texts[chunk["choices"][0]["index"]] += chunk["choices"][0]["text"]
    assert texts == [choice["text"] for choice in alone]


def test_cached_tokens_rise_and_stay_in_the_prompt_count(tiny):
    first, second = (tiny.post(COMPLETIONS, prompt="cache me " * 60, max_tokens=1)["usage"] for _ in range(2))
    assert first["prompt_tokens"] == second["prompt_tokens"]
    assert first["prompt_tokens_details"]["cached_tokens"] < second["prompt_tokens_details"]["cached_tokens"]


def test_content_parts_and_the_developer_role_give_the_same_prompt(tiny):
    turns = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello"), ("tool", "3"), ("user", "Why?")]
    plain = [{"role": role, "content": text} for role, text in turns]
    parts = [{"role": role, "content": [{"type": "text", "text": text}]} for role, text in turns]
    parts[0]["role"] = "developer"
    one, other = (
        tiny.post(CHAT, messages=them, trace=1, max_tokens=1)["pellucid"] for them in [plain, parts]
    )
    assert "Be brief." in one["prompt"]
    assert one["prompt_token_ids"] == other["prompt_token_ids"]


def test_the_reported_settings_make_the_reply_again(tiny):
    first = tiny.post(CHAT, messages=HELLO, preset="creative", bad_words=["e"], max_tokens=12, logprobs=True)
    assert first["pellucid"]["settings"]["ban"] == ["e"]
    assert lasting(tiny.post(CHAT, messages=HELLO, **first["pellucid"]["settings"])) == lasting(first)


def test_streamed_steps_are_the_whole_trace(tiny):
    fields = {"messages": HELLO, "seed": 1, "trace": 3, "max_tokens": 6}
    chunks = tiny.chunks(CHAT, **fields)
    steps = [step for chunk in chunks for step in chunk["choices"][0].get("pellucid", {}).get("trace", [])]
    assert len(steps) == 6
    assert steps == tiny.post(CHAT, **fields)["choices"][0]["pellucid"]["trace"]
    assert chunks[-1]["pellucid"]["seed"] == 1


def test_tokenize_counts_messages_with_their_template(tiny):
    counted = tiny.post("/tokenize", model="x", messages=HELLO, return_token_strs=True)
    prompt = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    assert counted["count"] == tiny.post(CHAT, messages=HELLO, max_tokens=1)["usage"]["prompt_tokens"]
    assert ("".join(counted["token_strs"]), counted["max_model_len"]) == (prompt, 4096)
    closed = tiny.post("/tokenize", messages=HELLO, add_generation_prompt=False, return_token_strs=True)
    assert "".join(closed["token_strs"]) == "<|im_start|>user\nHello<|im_end|>\n"
    assert tiny.post("/detokenize", tokens=counted["tokens"]) == {"prompt": prompt}
    assert tiny.http.post("/detokenize", json={"tokens": [512]}).json()["error"]["param"] == "tokens"


@pytest.mark.parametrize(("path", "given"), [(COMPLETIONS, {"prompt": "Once"}), (CHAT, {"messages": HELLO})])
def test_next_is_the_first_step_of_the_reply(tiny, path, given):
    fields = {**given, "seed": 5, "top_k": 3, "trace": 4}
    [step] = tiny.post(path, **fields, max_tokens=1)["choices"][0]["pellucid"]["trace"]
    assert tiny.post("/v1/inspect/next", **fields) == step
    passes = tiny.metric("forward_passes_total")
    assert tiny.post("/v1/inspect/next", **{**fields, "top_k": 2})["final"]["kept"] == 2
    assert tiny.metric("forward_passes_total") == passes


def test_score_agrees_with_echo(tiny):
    score = tiny.post("/v1/inspect/score", prompt="One two three")
    echoed = tiny.post(COMPLETIONS, prompt="One two three", echo=True, logprobs=0, max_tokens=0)
    logprobs = echoed["choices"][0]["logprobs"]["token_logprobs"]
    assert [token["logprob"] for token in score["tokens"]] == logprobs
    assert score["perplexity"] == pytest.approx(math.exp(-sum(logprobs[1:]) / len(logprobs[1:])))


def test_the_description_is_valid_and_true(tiny):
    document = tiny.http.get("/openapi.json").json()
    openapi_spec_validator.validate(document)

    def check(value, schema):
        jsonschema.validate(value, {**schema, "components": document["components"]})

    for path, given in [(CHAT, {"messages": HELLO}), (COMPLETIONS, {"prompt": "a", "echo": True})]:
        operation = document["paths"][path]["post"]
        body = {**given, "max_tokens": 3, "logprobs": True, "trace": 1}
        answers = operation["responses"]["200"]["content"]
        check(body, operation["requestBody"]["content"]["application/json"]["schema"])
        check(tiny.post(path, **body), answers["application/json"]["schema"])
        for chunk in tiny.chunks(path, **body):
            check(chunk, answers["text/event-stream"]["schema"])


def test_metrics_count_a_request(tiny):
    def counts():
        return [
            tiny.metric("completion_tokens_total"),
            tiny.metric("choices_total", finish_reason="length"),
            tiny.metric("first_token_seconds_count"),
            tiny.metric("http_responses_total", route=CHAT, status="200"),
        ]

    before = counts()
    tiny.post(CHAT, messages=HELLO, n=2, max_tokens=4, ignore_eos=True)
    assert [after - earlier for earlier, after in zip(before, counts(), strict=True)] == [8, 2, 1, 1]


def test_the_log_has_the_request_id_and_never_the_prompt(tiny):
    for fields in [{"max_tokens": 1}, {"temperature": "quince"}]:
        body = {"prompt": "quince", **fields}
        response = tiny.http.post(f"{COMPLETIONS}?quince", json=body, headers={"x-request-id": "mine-1"})
        assert response.headers["x-request-id"] == "mine-1"
    tiny.http.get("/quince")
    lines = [json.loads(line) for line in tiny.log().splitlines() if "mine-1" in line]
    assert [line["message"] for line in lines] == ["generated", "answered", "refused"]
    assert "quince" not in tiny.log()
