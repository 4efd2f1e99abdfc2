"""Works out, from a link and the API alone, every number that the explorer should show, in order."""

import json
import math
import re
from functools import cache
from urllib.parse import parse_qsl, urlsplit

from harness import CHAT, COMPLETIONS

DEFAULTS = {
    "view": "tokens",
    **dict.fromkeys(["step", "token", "anchor", "branch", "rival", "depth", "layer", "head"], -1),
    "cause": False,
    "skip_first": True,
    "near": "sum",
    "color": "probability",
}
OF_THE_PROMPT = ["prompt", "messages", "tools", "edits", "steer"]
MASKS = ["constraint", "bans", "closing"]

# By card: each token's id, and each number in a text or a tooltip. Quoted texts and warnings are left out.
READ_NUMBERS = """() => {
  const NUMBER = /[<>+\\u2212]?\\d+(,\\d{3})*(\\.\\d+)?%?/g;
  const QUOTES = "[data-id], .line span, .word-map li, code, .quote, q, blockquote, mark, .keys, .warning";
  const APART = ".differences, .causes, .sampler-controls, canvas";
  const isQuoted = (text) => text.parentElement.closest(`${QUOTES}, [aria-label="The cause"] .status`);
  const read = (node) => {
    if (node instanceof Text) return (!isQuoted(node) && node.data.match(NUMBER)) || [];
    if (!node.checkVisibility() || node.matches(APART)) return [];
    if (node.matches('[data-figure="Bytes"]')) return [node.querySelector("b").textContent];
    const title = node.matches(".lens code") ? "" : node.getAttribute("title") ?? "";
    const tooltip = (node.matches(".line span") ? title.split(" ").at(-1) : title).match(NUMBER) ?? [];
    const own = [node.dataset.id, ...tooltip, node.dataset.effect].filter(Boolean);
    return [...own, ...[...node.childNodes].flatMap(read)];
  };
  const cards = [...document.querySelectorAll(".view section.card")].map((it) => [it.ariaLabel, read(it)]);
  return Object.fromEntries(cards.filter(([, numbers]) => numbers.length > 0));
}"""


def shows(text, value):
    """Whether `text` is `value`, rounded to as many places as it has."""
    if isinstance(value, str):
        return text == value
    if text in ("<0.0001%", ">99.9%"):
        return 0 < value < 5e-7 if text[0] == "<" else 0.9995 <= value < 1
    digits = text.rstrip("%").replace("\N{MINUS SIGN}", "-").replace(",", "")
    places = len(digits.partition(".")[2])
    return abs(float(digits) - value * (100 if "%" in text else 1)) <= 0.50001 * 10**-places


def ids(steps):
    return [step["token"]["id"] for step in steps]


def shared(one, other):
    return next(
        (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other))
    )


def chosen(step):
    return next(it for it in step["candidates"] if it["id"] == step["token"]["id"])


def only(request, names):
    return {name: request[name] for name in names if name in request}


def tinted(steps):
    return [
        n
        for it in steps
        for n in (it["token"]["id"], chosen(it)["model_probability"], it["model"]["entropy_bits"])
    ]


def spread(step):
    model, final = step["model"], step["final"]
    return [it[name] for name in ("entropy_bits", "effective_choices") for it in (model, final)] + [
        final["kept"]
    ]


def candidates(step, rows):
    likeliest = step["candidates"][:rows]
    survivors = step["survivors"][: None if any(it["removed_by"] in MASKS for it in likeliest) else rows]
    listed = {it["id"]: it for it in [*likeliest, *survivors, chosen(step)]}.values()
    names = ["id", "logit", "model_probability", "final_probability"]
    by_logit = sorted(listed, key=lambda it: -it["logit"])
    return [it[name] for it in by_logit for name in names[: 3 if it["removed_by"] else 4]]


def funnel(step, vocab):
    rows = [
        [it["kept"], *[it["removed_mass"]] * (it["removed_mass"] > 0), it["entropy_bits"]]
        for it in step["stages"]
    ]
    return [vocab, step["model"]["entropy_bits"], *(number for row in rows for number in row)]


def draw(step):
    token, kept = step["token"]["id"], step["final"]["kept"]
    if any(stage["name"] == "start_token_ids" for stage in step["stages"]):
        return [token]
    if step["draw"] is None:
        return [0, token]
    left = {
        it["id"]: it["final_probability"]
        for it in step["survivors"] + step["candidates"]
        if not it["removed_by"]
    }
    return [*(left[id] for id in sorted(left) if len(left) == kept), step["draw"], token, kept]


class Api:
    """A server's answers, each asked for once."""

    def __init__(self, server):
        self.server, self.model = server, server.http.get("/v1/inspect/model").json()
        self._post = cache(lambda route, body: self.server.post(route, **json.loads(body)))

    def inspect(self, name, **body):
        return self._post(f"/v1/inspect/{name}", json.dumps(body))

    def choice(self, plan):
        request = {**plan["request"], "start_token_ids": plan.get("start"), "trace": 32}
        return self._post(CHAT if "messages" in request else COMPLETIONS, json.dumps(request))["choices"][0]


class Oracle:
    """The page at one link, with a request and texts to compare and to map of its own."""

    def __init__(self, api, link, span=None):
        """`span` is the steps that the page marks as explained."""
        self.span = span
        fields = dict(parse_qsl(urlsplit(link).fragment))
        self.api, self.model, self.fields = api, api.model, fields
        for name, default in DEFAULTS.items():
            read = str if isinstance(default, str) else json.loads
            setattr(self, name, read(fields[name]) if name in fields else default)
        self.request, self.plans = json.loads(fields["request"]), {}
        for plan in json.loads(fields.get("tree", "[]")):
            base = self.plans.get(plan.get("parent"), {"request": self.request})["request"]
            request = base | {name: json.loads(text or "null") for name, text in plan["changes"].items()}
            self.plans[plan["id"]] = plan | {"request": {k: v for k, v in request.items() if v is not None}}

        self.plan, self.about = self.plans.get(self.branch), only(self.request, OF_THE_PROMPT)
        self.prompt = api.inspect("tokens", **self.about)
        is_answer = self.plan and only(self.plan["request"], OF_THE_PROMPT) == self.about
        self.reply = self.steps(self.plan) if is_answer else []
        self.start = self.prompt["count"]
        self.ids = [token["id"] for token in self.prompt["tokens"]] + ids(self.reply)
        in_reply = self.step >= 0 and self.reply
        self.selected = (
            self.start + min(self.step, len(self.reply) - 1) if in_reply else min(self.token, self.start - 1)
        )

    def steps(self, plan):
        """A step that a branch was given is shown as its parent drew it."""
        own, parent = self.api.choice(plan)["pellucid"]["trace"], self.plans.get(plan.get("parent"))
        if not parent or parent["request"] != plan["request"]:
            return own
        inherited = self.steps(parent)
        count = shared(plan.get("start", []), ids(inherited))
        return inherited[:count] + own[count:]

    def upto(self, position):
        return {"prompt": self.ids[: position + 1], **only(self.request, ["edits", "steer"])}

    def featured(self):
        lengths = [0 if it["from_template"] else len(it["text"]) for it in self.prompt["tokens"]]
        return self.selected if self.selected >= 0 else lengths.index(max(lengths))

    def numbers(self):
        return {title: numbers for title, numbers in getattr(self, f"{self.view}_view")().items() if numbers}

    def tokens_view(self):
        text, added = self.prompt, self.prompt["from_template"]
        own = self.request.get("prompt") or self.request["messages"][-1]["content"]
        second, first = (self.api.inspect("tokens", prompt=it) for it in (self.fields["compare"], own))
        (token,) = self.api.inspect("tokens", prompt=[self.ids[self.featured()]], merges=True)["tokens"]
        merges, unused = token["merges"], set(range(len(token["merges"])))

        def tree(part, before):
            made = max(
                (at for at in unused if at < before and merges[at]["joined"]["id"] == part["id"]),
                default=None,
            )
            if made is None:
                return [part["id"]]
            unused.remove(made)
            right = tree(merges[made]["right"], made)
            return [part["id"], made + 1, *tree(merges[made]["left"], made), *right]

        return {
            "As the model reads it": [
                *self.ids[: self.start],
                self.start,
                *([self.start - added, added] if added else []),
                text["characters_per_token"],
                self.start / self.model["context"],
                self.model["context"],
            ],
            "The reply": self.reply and [*ids(self.reply), len(self.reply)],
            "A second text, to compare": [
                *(token["id"] for token in second["tokens"]),
                *(
                    n
                    for it in (second, first)
                    for n in (it["count"] - it["from_template"], it["characters_per_token"])
                ),
            ],
            "The selected token": [
                *[token["id"]] * 2,
                bytes(token["bytes"]).hex(" ").upper(),
                *([*tree(token, len(merges)), len(merges)] if merges else []),
            ],
        }

    def embeddings_view(self):
        def split(terms):
            return [token["id"] for term in terms if len(term["tokens"]) > 1 for token in term["tokens"]]

        def values(layer):
            (vector,) = self.api.inspect("embeddings", **self.upto(position), token=-1, layer=layer)[
                "vectors"
            ]
            return [*vector[:5], max(map(abs, vector))]

        position, depth = self.featured(), self.model["layers"] if self.depth < 0 else self.depth
        words = self.api.inspect("embeddings", words=self.fields["words"].split(", "), project=2)
        token = [self.ids[position]] if self.near == "token" else []
        near = self.api.inspect("neighbors", prompt=token or "king - man + woman")
        return {
            "A map of words": [
                *(x for it in words["vectors"] for x in it),
                *words["explained_variance"],
                *split(words["words"]),
            ],
            "Nearest tokens": [
                *token,
                *(n for it in near["neighbors"] for n in (it["id"], it["similarity"])),
                *split(near["terms"]),
            ],
            "The selected token's vector": [depth, *self.ids, *values(0), depth, *values(depth)],
        }

    def attention(self, **choice):
        position = self.selected if self.selected >= 0 else len(self.ids) - 1
        skip_first = self.skip_first and position > 0
        return self.api.inspect("attention", **self.upto(position), skip_first=skip_first, **choice)[
            "weights"
        ]

    def heads(self):
        return {"mean": True} if self.head < 0 else {"head": self.head}

    def chosen_layer(self):
        return int(self.model["layers"] * 0.6) if self.layer < 0 else self.layer

    def heat_maps(self):
        """The weights behind each cell, by the map's name."""
        if self.view != "transformer":
            return {}
        by_layer, (by_head,) = self.attention(**self.heads()), self.attention(layer=self.chosen_layer())
        return {"Attention by layer": [row for (row,) in by_layer], "Attention by head": by_head}

    def transformer_view(self):
        layer = self.chosen_layer()
        ((weights,),) = self.attention(layer=layer, **self.heads())
        strongest = sorted(range(len(weights)), key=lambda at: -weights[at])[:5]
        lens = self.api.inspect("lens", **self.upto(len(weights) - 1), top=3)["layers"]
        switches = [(edit["head"], edit["layer"]) for edit in self.request.get("edits", [])]
        switches += [(self.head, layer)] * (self.head >= 0 and (self.head, layer) not in switches)
        return {
            "What the selected token attends to": [
                layer,
                *(n for at, id in enumerate(self.ids) for n in (id, *weights[at : at + 1])),
                *(n for at in strongest for n in (self.ids[at], weights[at])),
                *(n for switch in switches for n in switch),
            ],
            "Heat map": [*range(self.model["layers"]), layer, *range(self.model["heads"]), 1],
            "Logit lens": [
                lens[-1]["top"][0]["id"],
                *(n for at, row in enumerate(lens) for n in (at, *(it["probability"] for it in row["top"]))),
            ],
        }

    def sampler_view(self):
        position = self.selected if self.selected >= 0 else len(self.ids) - 1 - bool(self.reply)
        at = position + 1 - self.start
        source = {"Logits from": self.ids + ([at + 1, self.branch] if 0 <= at < len(self.reply) else [])}
        if self.reply and at == len(self.reply):
            return source
        if self.reply and at >= 0 and self.plan["request"] == self.request:
            step = self.reply[at]
        elif at >= 0:
            step = self.api.inspect("next", **self.request, after=ids(self.reply[:at]) or None, trace=100)
        else:
            settings = only(self.request, ["temperature", "top_p", "top_k", "seed"])
            step = self.api.inspect("next", **self.upto(position), **settings, trace=100)
        stages = spread(step) + funnel(step, self.model["vocab"])
        return source | {"Candidates": candidates(step, 11), "Stages": stages, "The draw": draw(step)}

    def loop_view(self):
        cards = {"Branches": self.rows(None)}
        if not self.plan:
            return cards
        steps = self.steps(self.plan)
        at = len(steps) - 1 if self.step < 0 else min(self.step, len(steps) - 1)
        step, bits = steps[at], math.ceil(max(4, *(it["model"]["entropy_bits"] for it in steps)))
        detail = spread(step) + candidates(step, 8) + funnel(step, self.model["vocab"]) + draw(step)
        return cards | {
            "Reply": [*tinted(steps), *[6] * (self.color == "entropy"), len(steps), 0, bits],
            "Why this token": [at + 1, *detail],
            "Side by side": self.rival in self.plans.keys() - {self.branch} and self.comparison(steps),
            "The cause": self.cause and self.causes(steps),
        }

    def rows(self, parent):
        numbers = []
        for plan in (it for it in self.plans.values() if it.get("parent") == parent):
            steps, start = self.steps(plan), plan.get("start", [])
            before = ids(self.steps(self.plans[parent])) if parent else []
            is_pick = start and before[len(start) - 1 : len(start)] != start[-1:]
            pick = [chosen(steps[len(start) - 1])["model_probability"]] if is_pick else []
            numbers += [plan["id"], *pick, len(steps), *self.rows(plan["id"])]
        return numbers

    def comparison(self, steps):
        sides = [self.steps(self.plans[self.rival]), steps]
        same = shared(*map(ids, sides))
        lead = same if len(sides[0]) == len(steps) == same else same + 1
        numbers = [lead, self.rival, *tinted(sides[0][same:]), self.branch, *tinted(steps[same:])]
        if same < min(map(len, sides)):
            numbers += [self.rival, self.branch]
            for token in ids(side[same] for side in sides):
                known = [it for side in sides for it in side[same]["candidates"] if it["id"] == token]
                numbers += [token, *(it["model_probability"] for it in known)]
        return numbers

    def causes(self, steps):
        why = self.api.inspect(
            "why",
            **self.plan["request"],
            chat=False if "prompt" in self.plan["request"] else None,
            reply=ids(steps),
            span={"tokens": self.span or [0, len(steps)]},
        )
        effects = [part["effect"] for part in why["parts"] if part["effect"] is not None]
        shown = [n for effect in effects for n in [effect] * (1 + (abs(effect) >= why["threshold"]))]
        return [math.exp(why["logprob"]), why["logprob"], *shown]


def marked_span(page):
    marked = page.locator('[aria-label="Reply"] [role="option"]').evaluate_all(
        "all => all.map(it => it.matches('.spanned'))"
    )
    return [marked.index(True), marked.index(True) + sum(marked)] if any(marked) else None


def check(page, oracle, random):
    """Compares the page with the oracle, and one cell of each heat map. Returns how many numbers that was."""
    shown, expected = page.evaluate(READ_NUMBERS), oracle.numbers()
    assert shown.keys() == expected.keys(), (shown.keys(), expected.keys())
    for title, texts in shown.items():
        is_right = len(texts) == len(expected[title]) and all(map(shows, texts, expected[title]))
        assert is_right, f"{title} shows\n{texts}\nbut the API has\n{expected[title]}"
    for name, rows in oracle.heat_maps().items():
        row, column = random.randrange(len(rows)), random.randrange(len(rows[0]))
        tooltip = cell_tooltip(page, name, (column + 0.5) / len(rows[0]), (row + 0.5) / len(rows))
        assert re.match(rf"\w+ {row}, ", tooltip) and shows(tooltip.split()[-1], rows[row][column]), tooltip
    return sum(map(len, shown.values())) + len(oracle.heat_maps())


def cell_tooltip(page, name, across, down):
    """What a heat map tells a pointer at these shares of its width and height."""
    canvas = page.get_by_role("img", name=name)
    box = canvas.bounding_box()
    canvas.hover(position={"x": across * box["width"], "y": down * box["height"]})
    return canvas.get_attribute("title")
