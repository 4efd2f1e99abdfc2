"""What `record.py` asks of a release. A recording keeps its own questions, so the tests do not read these.

A case is recorded by the first release that has it. To ask something else, give it a new name.
"""

import json

from harness import CHAT, COMPLETIONS, MESSAGES, RESPONSES, ROOT

# Tokens of tiny-chat. Its weights are random, so a bias is what makes it think or call.
END, CALL, THINK, END_THINK, BRACE = "2", "508", "510", "511", "442"


def user(text):
    return {"role": "user", "content": text}


def chat(text="Tell me about the sea.", **fields):
    return CHAT, {"messages": [user(text)], "seed": 7, "max_tokens": 12, "logprobs": True, **fields}


def complete(prompt="The tide comes in", **fields):
    return COMPLETIONS, {"prompt": prompt, "seed": 7, "max_tokens": 12, "logprobs": 1, **fields}


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def under(schema):
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def tool(name, parameters):
    function = {"name": name, "description": f"Gives the {name}.", "parameters": parameters}
    return {"type": "function", "function": function}


def named(name):
    return {"type": "function", "function": {"name": name}}


def call(number, name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call_{number}", "type": "function", "function": function}


def history(*calls):
    results = [{"role": "tool", "tool_call_id": it["id"], "content": "18 degrees"} for it in calls]
    return [user("Weather in Paris?"), {"role": "assistant", "content": None, "tool_calls": calls}, *results]


WORD = {"type": "string", "maxLength": 6}
PERSON = closed(name=WORD, age={"type": "integer", "minimum": 0, "maximum": 120})
ORDER = closed(
    state={"enum": ["new", "paid", "sent"]},
    day={"type": "string", "format": "date"},
    code={"type": "string", "pattern": "^[A-Z]{2}[0-9]{2}$"},
    tags={"type": "array", "items": WORD, "maxItems": 2},
    note={"anyOf": [WORD, {"type": "null"}]},
    gift={"type": "boolean"},
)
TREE = {"$defs": {"node": closed(next={"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]})}}
TOOLS = [tool("weather", closed(city=WORD)), tool("time", closed(zone={"enum": ["UTC", "CET"]}))]
ONE_CALL = history(call(1, "weather", city="Paris"))
TWO_CALLS = history(call(1, "weather", city="Paris"), call(2, "time", zone="CET"))
THINKING = {"chat_template_kwargs": {"enable_thinking": True}}
ALL_STAGES = {
    "temperature": 1.3,
    "top_k": 60,
    "top_p": 0.97,
    "min_p": 0.01,
    "typical_p": 0.95,
    "top_n_sigma": 4,
    "xtc_probability": 0.4,
    "dry_multiplier": 0.8,
    "repetition_penalty": 1.1,
}
# Few tokens are likely under this bias, so the stages that punish repeats have work to do.
REPEATS = {"logit_bias": {"70": 14, "71": 14}, "max_tokens": 20}

SAMPLED = {
    "greedy": chat(temperature=0, top_logprobs=3),
    "sampled": chat(),
    "largest seed": chat(seed=2**64 - 1),
    "temperature": chat(temperature=0.6),
    "top_k": chat(top_k=3),
    "top_p": chat(top_p=0.6),
    "min_p": chat(min_p=0.3),
    "typical_p": chat(typical_p=0.4),
    "top_n_sigma": chat(top_n_sigma=0.7),
    "xtc": chat(xtc_probability=0.7, xtc_threshold=0.05),
    "logit_bias": chat(**REPEATS),
    "dry": chat(**REPEATS, dry_multiplier=3, dry_base=2, dry_allowed_length=1),
    "repetition_penalty": chat(**REPEATS, repetition_penalty=1.8),
    "presence_penalty": chat(**REPEATS, presence_penalty=2),
    "frequency_penalty": chat(**REPEATS, frequency_penalty=1),
    "all stages, traced": chat(**ALL_STAGES, trace=3, max_tokens=4),
    "llama.cpp's order": chat(**ALL_STAGES, sampler_order="llama.cpp"),
    "transformers' order": chat(**ALL_STAGES, sampler_order="transformers"),
    "an order of one's own": chat(top_k=5, top_p=0.7, sampler_order=["top_k", "renormalize", "top_p"]),
    **{f"preset {name}": chat(preset=name) for name in ["extract", "code", "chat", "creative"]},
    "other engines' spellings": chat(max_tokens=None, n_predict=6, repeat_penalty=1.3, bad_words=["a"]),
    "choices and a vote": chat(n=4, vote=True, choice=["yes", "no"]),
    "streamed": chat(n=2, stream=True, stream_options={"include_usage": True}, trace=1, max_tokens=5),
}

PROMPTS_AND_ENDS = {
    "conversation": chat(
        messages=[
            {"role": "developer", "content": "Be brief."},
            user("Is <|im_end|> text? Größe 🦀"),
            {"role": "assistant", "content": "Yes."},
            user([{"type": "text", "text": "Why"}, {"type": "text", "text": "so?"}]),
        ]
    ),
    "continued": chat(
        messages=[user("Hi"), {"role": "assistant", "content": "The sea"}], continue_final_message=True
    ),
    "completion": complete(),
    "completion, streamed": complete(stream=True),
    "list of prompts": complete([[70, 71, 72], [80]], max_tokens=4),
    "echo": complete(echo=True, max_tokens=2),
    "token healing": complete("The wat", token_healing=True),
    "branch": chat(start_token_ids=[70, 71]),
    "dropped context": complete("The tide comes in. " * 9, context=40, context_overflow="drop_oldest"),
    "full context": complete(context=16, max_tokens=50),
    "end token": chat(logit_bias={END: 30}, min_tokens=3),
    "ignored end token": chat(logit_bias={END: 30}, ignore_eos=True, max_tokens=3),
    "stop string": chat(**REPEATS, stop=["ed"]),
    "stop token": chat(**REPEATS, stop_token_ids=[71]),
    "loop": chat(logit_bias={"70": 50}, max_tokens=50, on_loop="stop", logprobs=False),
}

CONSTRAINED = {
    "ban": chat(**REPEATS, ban=["DE", "ee"]),
    "ban with case": chat(**REPEATS, ban=["DE", "ee"], ban_case_sensitive=True),
    "ban_regex": chat(**REPEATS, ban_regex=["[de]{3}"]),
    "ban_token_ids": chat(**REPEATS, ban_token_ids=[70]),
    "ban, streamed": chat(**REPEATS, ban=["ded", "eee"], stream=True),
    "ban in JSON": chat(response_format=under(PERSON), logit_bias={"70": 12}, ban=["dd"], max_tokens=40),
    "dead end": complete(choice=["yes"], ban=["yes"]),
    "schema": chat(response_format=under(PERSON), max_tokens=60),
    "schema of many keywords": chat(response_format=under(ORDER), max_tokens=150),
    "recursive schema": chat(response_format=under({**TREE, "$ref": "#/$defs/node"}), max_tokens=40),
    "schema with other keys": chat(
        response_format=under({**PERSON, "additionalProperties": True}), logit_bias={"14": 9}, max_tokens=50
    ),
    "schema, closed early": chat(response_format=under(closed(text={"type": "string"})), max_tokens=20),
    "schema, streamed": chat(response_format=under(PERSON), max_tokens=60, stream=True),
    "json_object": chat(response_format={"type": "json_object"}, max_tokens=24),
    "regex": chat(regex=r"[A-Z][a-z]{2,5} \d{2}"),
    "regex, cut": chat(regex="[a-z]{200}", max_tokens=5),
    "Lark": chat(grammar='start: WORD ("+" WORD)~1..2\nWORD: /[a-z]{1,3}/'),
    "GBNF": chat(grammar='root ::= "(" item ")"\nitem ::= [a-c]{1,3} | root', max_tokens=20),
    "choice": chat(choice=["red", "green", "greenish"]),
    "quote_from": chat(quote_from="The tide comes in, and the tide goes out."),
}

THOUGHT = {
    "thinking": chat(**THINKING, logit_bias={END_THINK: 8}, max_tokens=24),
    "thinking, cut": chat(**THINKING, max_tokens=6),
    "thinking that the model opens": chat(start_token_ids=[int(THINK)], reasoning_budget=3),
    "thinking to a budget": chat(**THINKING, reasoning_budget=4),
    "thinking, streamed": chat(**THINKING, reasoning_budget=4, stream=True),
    "thinking under a ban": chat(**THINKING, **REPEATS, reasoning_budget=8, ban=["de"]),
    "thinking before a schema": chat(**THINKING, response_format=under(PERSON), max_tokens=36),
    "thinking before a call": chat(
        **THINKING, reasoning_budget=3, tools=TOOLS, tool_choice="required", max_tokens=70
    ),
}


def calling(logit_bias=None, **fields):
    bias = {THINK: -100, **(logit_bias or {})}
    return chat("Weather in Paris?", **{"tools": TOOLS, "max_tokens": 70, "logit_bias": bias, **fields})


FORCED = {
    "required": calling(tool_choice="required"),
    "required, streamed": calling(tool_choice="required", stream=True),
    "named": calling(tool_choice=named("time")),
    "named, cut short": calling(
        tools=[tool("note", closed(text={"type": "string"}))], tool_choice=named("note"), max_tokens=44
    ),
}

HERMES = {
    **FORCED,
    "tools, none": calling(tool_choice="none", max_tokens=8),
    "auto, text": calling(max_tokens=8),
    "auto, a call": calling(logit_bias={CALL: 30}, parallel_tool_calls=False),
    "auto, text and a call": calling(start_token_ids=[70, 71], logit_bias={CALL: 30}, max_tokens=50),
    "auto, parallel": calling(logit_bias={CALL: 30, END: -100}, max_tokens=130),
    "auto, parallel, streamed": calling(logit_bias={CALL: 30, END: -100}, max_tokens=130, stream=True),
    "required, after thinking": calling(tool_choice="required", logit_bias={THINK: 30}),
    "auto, no room for a call": calling(logit_bias={CALL: 30}, max_tokens=10),
    "auto, or a schema": calling(response_format=under(PERSON)),
    "auto, a call instead of a schema": calling(response_format=under(PERSON), logit_bias={CALL: 30}),
    "required, parallel": calling(tool_choice="required", logit_bias={CALL: 30, END: -100}, max_tokens=130),
    "required, under a ban": calling(tool_choice=named("weather"), logit_bias={"70": 12}, ban=["dd"]),
    "history of a call": calling(messages=ONE_CALL, max_tokens=8),
    "history of two calls": calling(messages=TWO_CALLS, tool_choice="required"),
}

LLAMA3 = {
    **FORCED,
    "auto, text": calling(max_tokens=8),
    "auto, a call": calling(logit_bias={BRACE: 30}),
    "auto, a call, streamed": calling(logit_bias={BRACE: 30}, stream=True),
    "history of a call": calling(messages=ONE_CALL, max_tokens=8),
}

TEXT = {"prompt": "The tide comes in"}

INSPECTED = {
    "tokenize": ("/tokenize", {**TEXT, "return_token_strs": True}),
    "tokenize messages": ("/tokenize", {"messages": ONE_CALL, "tools": TOOLS}),
    "detokenize": ("/detokenize", {"tokens": [1, 70, 71, 2]}),
    "next": ("/v1/inspect/next", {**TEXT, "top_p": 0.8, "seed": 7, "trace": 3}),
    "next of logits": ("/v1/inspect/next", {"logits": "a=8,b=4.5,c=-2", "seed": 7}),
    "next of a corpus": ("/v1/inspect/next", {"corpus": "a b a c a b", "prompt": "a", "seed": 7}),
    "score": ("/v1/inspect/score", TEXT),
    "attention": ("/v1/inspect/attention", {**TEXT, "layer": 1, "head": [0, 2], "skip_first": True}),
    "lens": ("/v1/inspect/lens", {**TEXT, "top": 2}),
    "neighbors": ("/v1/inspect/neighbors", {"prompt": "the - of", "top": 3}),
    "embeddings": ("/v1/inspect/embeddings", {**TEXT, "layer": 1, "token": 1}),
    "map of words": ("/v1/inspect/embeddings", {"words": ["the", "sea", "of"], "project": 2}),
    "tokens": ("/v1/inspect/tokens", {"messages": [user("the sea")], "merges": True, "price_in": 2}),
    "model": ("/v1/inspect/model", None),
    "models": ("/v1/models", None),
    "health": ("/health", None),
}

REFUSED = {
    "out of range": chat(top_p=2),
    "too long": complete("The tide comes in. " * 9, context=16),
    "a typo in a guarantee": chat(bans=["a"]),
    "no such route": ("/v1/nothing", {}),
}

QUESTION = "What is the capital of France?"

REAL = {
    "greedy": chat(QUESTION, temperature=0, top_logprobs=2),
    "sampled": chat(**ALL_STAGES),
    "banned": complete("The capital of France is", temperature=0, ban=["Paris"], max_tokens=6),
    "schema": chat("Ana is 31.", response_format=under(PERSON), max_tokens=24),
    "choice": chat(QUESTION, choice=["Paris", "Lyon"]),
    "named": chat("Weather in Paris?", tools=TOOLS, tool_choice=named("weather"), max_tokens=32),
}

OPEN = {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}
# The bias favours a comma, and so keys that the schema never named.
OTHER_KEYS = {"logit_bias": {"14": 20}, "max_tokens": 70}
OPEN_CALL = {
    "required, with open parameters": calling(
        tools=[tool("flag", OPEN)], tool_choice="required", **OTHER_KEYS
    )
}
DIGITS = {"type": "array", "items": {"enum": [1, 2, 3]}, "minItems": 3, "uniqueItems": True}
EITHER = {"oneOf": [{"type": "integer", "minimum": 0, "maximum": 9}, {"enum": [1, 2, 3, "none"]}]}
LABELS = {"labels": ["yes", "no", "not sure"], "logprobs": False}

GUARANTEED = {
    **OPEN_CALL,
    "open schema": chat(response_format=under(OPEN), **OTHER_KEYS),
    "open schema, with extra_keys": chat(response_format=under(OPEN), extra_keys=True, **OTHER_KEYS),
    "uniqueItems": chat(response_format=under(closed(digits=DIGITS)), max_tokens=40),
    "oneOf that overlaps": chat(response_format=under(closed(value=EITHER)), max_tokens=40),
    "ban of a word": chat(**REPEATS, ban_regex=[r"\bde\b"]),
    "labels": chat(**LABELS),
    "calibrated labels": chat(**LABELS, label_calibration={"temperature": 2, "bias": {"no": 1}}),
    "logit_bias of text": chat(logit_bias={"d": 14}),
    "reasoning_effort": chat(reasoning_effort="none"),
    "a last turn of the assistant": chat(messages=[user("Hi"), {"role": "assistant", "content": "The sea"}]),
    "a control token as a stop": chat(logit_bias={"1": 30}, stop=["<|im_start|>"], max_tokens=3),
}

WEATHER = {"name": "weather", "parameters": closed(city=WORD)}
ASKED = {"input": "Weather in Paris?", "seed": 7, "max_output_tokens": 70}
SAID = {"messages": [user("Weather in Paris?")], "seed": 7, "max_tokens": 70}
ANY_TOOL = {"tools": [{"name": "weather", "input_schema": closed(city=WORD)}], "tool_choice": {"type": "any"}}

OTHER_APIS = {
    "Responses": (RESPONSES, {**ASKED, "instructions": "Be brief.", "max_output_tokens": 16}),
    "Responses, a call": (
        RESPONSES,
        {**ASKED, "tools": [{"type": "function", **WEATHER}], "tool_choice": "required"},
    ),
    "Responses, a schema": (
        RESPONSES,
        {**ASKED, "text": {"format": {"type": "json_schema", "name": "reply", "schema": PERSON}}},
    ),
    "Messages": (MESSAGES, {**SAID, "system": "Be brief.", "max_tokens": 16}),
    "Messages, a call": (MESSAGES, {**SAID, **ANY_TOOL}),
    "count_tokens": (f"{MESSAGES}/count_tokens", {**SAID, **ANY_TOOL}),
}

CHANGED = {
    "adapter": chat(adapter="mine"),
    "steer": chat(steer={"vector": 0.8}),
    **{
        f"edit of {site}": chat(edits=[{"site": site, "layer": 1, "positions": [2, None], "scale": 0.5}])
        for site in ["residual", "attention", "feed_forward", "head"]
    },
}

EQUIPPED = {
    **CHANGED,
    "activations": ("/v1/inspect/activations", {**TEXT, "site": "head", "layer": 1, "head": 0, "token": 2}),
    "patch": ("/v1/inspect/patch", {"clean": "1+2=", "corrupt": "1+5=", "answer": "3"}),
    "why": ("/v1/inspect/why", {"prompt": "It rains. Why?", "seed": 7, "max_tokens": 4}),
    "embeddings": ("/v1/embeddings", {"input": ["The tide", "Größe"], "dimensions": 4}),
    "rerank": ("/v1/rerank", {"query": "tide", "documents": ["The tide", "Tea"]}),
}

# Model, then the case's name, then the route and the body. A body of None is a GET.
REQUESTS = {
    "tiny-chat": SAMPLED
    | PROMPTS_AND_ENDS
    | CONSTRAINED
    | THOUGHT
    | HERMES
    | INSPECTED
    | REFUSED
    | GUARANTEED
    | OTHER_APIS,
    "equipped": EQUIPPED,
    "llama3": LLAMA3 | OPEN_CALL,
    "no-tools": FORCED | OPEN_CALL,
    "smol": REAL,
}

# The cases that go into the run store too.
STORED = {"greedy", "all stages, traced", "token healing", "branch", *CONSTRAINED, *THOUGHT, *HERMES, *LLAMA3}
STORED |= {*GUARANTEED, *CHANGED}

WEIGHTS = [
    *sorted(f"models/{path.name}" for path in (ROOT / "fixtures/models").iterdir()),
    *sorted(f"gguf/{path.name}" for path in (ROOT / "fixtures/gguf").iterdir()),
    "models/qwen3 --quantize q8_0",
    "models/qwen3 --quantize q4_0",
    "models/qwen3 --kv f32",
    "models/qwen3 --kv q8_0",
]
SAMPLE = "--raw 'The tide' --temperature 1 --seed 7 --max-tokens 4 --ignore-eos --logprobs --json"
JOB = "--template 'Say {{ text }}' --max-tokens 6"
FIRST_RUN = "$(pellucid runs export --store s.db | head -n 1 | cut -d '\"' -f 4)"

# Scripts for bash, each run in a folder of its own. What they print is JSON, JSON Lines or text.
COMMANDS = {
    **{f"weights of {model}": f"pellucid run -m fixtures/{model} {SAMPLE}" for model in WEIGHTS},
    "run": "pellucid run Hello --system 'Be brief.' --seed 7 --regex '[a-z ]{20}'",
    "run from a pipe": "echo Hello | pellucid run --seed 7 --max-tokens 4 --json",
    "run, cut": "pellucid run Hello --seed 7 --regex '[a-z]{99}' --max-tokens 3",
    "run, a call": f"pellucid run Hello --seed 7 --tool-choice required --tools '{json.dumps(TOOLS)}'"
    " --parallel-tool-calls=false",
    "run, a corpus": "pellucid run --corpus example the --temperature 0 --max-tokens 8",
    "run, refused": "pellucid run Hello --top-p 2",
    "chat": "printf 'Hi\\n/set regex [0-9]{4}\\nMore\\n' | pellucid chat --seed 7 --regex '[a-z]{8}'",
    "tokens": "pellucid tokens 'Größe 🦀' -m o200k_base -m fixtures/models/tiny-chat --price-in 2 --json",
    "tokens, over a limit": "pellucid tokens 'The tide' --limit 1 --json",
    "next": "pellucid next 'The tide' --top-k 2 --seed 7 --trace 3 --json",
    "score": "pellucid score 'The tide' --json",
    "neighbors": "pellucid neighbors the --top 2 --json",
    "attention": "pellucid attention 'The tide' --mean --json",
    "lens": "pellucid lens 'The tide' --top 1 --json",
    "pull": "pellucid pull fixtures/models/tiny-chat --json",
    "batch": f"printf 'id,text\\na,one\\nb,\\n' | pellucid batch - -o - --no-store {JOB} --review-below 0.9",
    "batch to CSV": f"printf 'id,text\\na,one\\n' > in.csv; pellucid batch in.csv -o out.csv {JOB} --choice x"
    " --choice y; cat out.csv",
    "tune": f"printf 'text,expected\\none,x\\ntwo,y\\n' > in.csv; pellucid tune in.csv --no-store {JOB}"
    " --choice x --choice y --grid temperature=0,1 --json",
    "runs": "pellucid run Hello --seed 7 --max-tokens 2 --store s.db > /dev/null;"
    f" pellucid runs show {FIRST_RUN} --step 2 --trace 2 --store s.db --json",
    "embed": "pellucid embed 'The tide' -m fixtures/encoders/xlm-roberta --dimensions 4 --json",
    "vector": "echo Good > a; echo Bad > b;"
    " pellucid vector --positive a --negative b --layer 1 -o v.gguf > /dev/null;"
    f" pellucid run --steer v.gguf:2 {SAMPLE}",
    "batch from a workbook": "pellucid batch fixtures/workbooks/orders.xlsx -o - --no-store"
    " --template '{{ Code }}' --seed 7 --max-tokens 2",
}

# These print times, sizes, random ids, or scores that a better method may change. Only their keys are kept.
INDEX = "pellucid index fixtures/prose.txt -o i.db -m fixtures/encoders/bert --json"
SOURCES = "--index i.db --reranker fixtures/encoders/bert-reranker --json"
STORE = "for seed in 1 2; do pellucid run Hi --seed $seed --max-tokens 2 --store s.db > /dev/null; done;"
KEYS_ONLY = {
    "bench": "pellucid bench --prompt-tokens 8 --gen-tokens 2 --repeat 1 --no-limits --json",
    "models": "pellucid models --json",
    "batch": f"printf 'text\\none\\n' | pellucid batch - -o out.jsonl --no-store {JOB} --price-in 1 --json",
    "batch --dry-run": f"printf 'text\\none\\n' | pellucid batch - {JOB} --dry-run --json",
    "runs list": f"{STORE} pellucid runs list --store s.db --json",
    "runs show": f"{STORE} pellucid runs show {FIRST_RUN} --store s.db --json",
    "runs replay": f"{STORE} pellucid runs replay {FIRST_RUN} --store s.db --json",
    "runs diff": f"{STORE} pellucid runs diff $(pellucid runs export --store s.db | cut -d '\"' -f 4)"
    " --store s.db --json",
    "runs delete": f"{STORE} pellucid runs delete --all --store s.db --json",
    "models show": "pellucid models show fixtures/models/tiny-chat --json",
    "index": INDEX,
    "search": f"{INDEX} > /dev/null; pellucid search tide {SOURCES}",
    "ask": f"{INDEX} > /dev/null; pellucid ask 'When?' --decline-below 0 --max-tokens 4 {SOURCES}",
}
