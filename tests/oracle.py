"""Works out, from a link and the API alone, every number that the explorer should show, in order."""

import json
import math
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
    "source": "model",
    "corpus_prompt": "the",
    "patch": False,
    "site": "residual",
    "question": "",
}
OF_THE_PROMPT = ["prompt", "messages", "tools", "edits", "steer"]
MASKS = ["constraint", "bans", "closing"]
# The page says these beside the count of tokens, in its own words.
ENDINGS = ["truncated", "closed_early"]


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
    start = [vocab, step["model"]["entropy_bits"]] if vocab else []
    return [*start, *(number for row in rows for number in row)]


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

    def ask(self, question):
        return self._post("/v1/ask", json.dumps({"question": question}))

    def choice(self, plan):
        return self.reply(plan)["choices"][0]

    def reply(self, plan):
        request = {**plan["request"], "start_token_ids": plan.get("start"), "trace": 32}
        return self._post(CHAT if "messages" in request else COMPLETIONS, json.dumps(request))


class Oracle:
    """The page at one link, with a request and texts to compare and to map of its own."""

    FIGURES = ("temperature", "top_k", "top_p", "seed", "edits")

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

    def in_force(self, request, name):
        return request.get(name, self.model["defaults"].get(name))

    def differences(self):
        """By place and field: the numbers of the earlier value, and of the later."""

        def numbers(request, name):
            if name == "edits":
                return [n for edit in request.get(name, []) for n in (edit["head"], edit["layer"])]
            return [self.in_force(request, name)]

        pairs, plans = {}, self.plans
        if self.view == "loop":
            pairs = {
                str(id): (plans[it["parent"]]["request"], it["request"])
                for id, it in plans.items()
                if it.get("parent")
            }
            if self.plan and self.rival in plans.keys() - {self.branch}:
                pairs["rival"] = plans[self.rival]["request"], self.plan["request"]
        is_on_a_step = (
            self.view == "sampler" and self.source == "model" and 0 <= self.sampled()[1] < len(self.reply)
        )
        if self.plan and (self.view == "loop" or is_on_a_step):
            pairs["editor"] = self.plan["request"], self.request
        return {
            (place, name): (numbers(before, name), numbers(after, name))
            for place, (before, after) in pairs.items()
            for name in self.FIGURES
            if before.get(name) != after.get(name)
        }

    def warnings(self):
        if self.view == "sources" and self.question and self.api.ask(self.question)["weak"]:
            return ["little of this stands in the sources, so check it against them"]
        given = self.api.reply(self.plan)["pellucid"]["warnings"] if self.view == "loop" and self.plan else []
        return [it["message"] for it in given if it["code"] not in ENDINGS]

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

    def vectors(self):
        """The chosen depth, and the selected token's vector before any layer and at that depth."""
        depth, text = self.model["layers"] if self.depth < 0 else self.depth, self.upto(self.featured())
        return depth, [
            self.api.inspect("embeddings", **text, token=-1, layer=it)["vectors"][0] for it in (0, depth)
        ]

    def embeddings_view(self):
        def split(terms):
            return [token["id"] for term in terms if len(term["tokens"]) > 1 for token in term["tokens"]]

        position, (depth, vectors) = self.featured(), self.vectors()
        first, last = ([*vector[:5], max(map(abs, vector))] for vector in vectors)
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
            "The selected token's vector": [depth, *self.ids, *first, depth, *last],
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

    def patches(self):
        texts = only(self.fields, ["clean", "corrupt", "answer"])
        return self.api.inspect("patch", **texts, site=self.site, **only(self.request, ["edits", "steer"]))

    def canvases(self):
        """Each with its name, and the numbers of each cell's tooltip."""
        if self.view == "embeddings":
            return [("The vector's values", [list(enumerate(it))]) for it in self.vectors()[1]]
        if self.view != "transformer":
            return []
        by_layer, (by_head,) = self.attention(**self.heads()), self.attention(layer=self.chosen_layer())
        maps = [("Attention by layer", [row for (row,) in by_layer]), ("Attention by head", by_head)]
        maps = [(name, [[(at, it) for it in row] for at, row in enumerate(rows)]) for name, rows in maps]
        if self.patch:
            rows = [
                [(at, math.exp(it), it) for it in row] for at, row in enumerate(self.patches()["restored"])
            ]
            maps.append(("Patching by layer and position", rows))
        return maps

    def transformer_view(self):
        layer = self.chosen_layer()
        ((weights,),) = self.attention(layer=layer, **self.heads())
        strongest = sorted(range(len(weights)), key=lambda at: -weights[at])[:5]
        lens = self.api.inspect("lens", **self.upto(len(weights) - 1), top=3)["layers"]
        switches = [(edit["head"], edit["layer"]) for edit in self.request.get("edits", [])]
        switches += [(self.head, layer)] * (self.head >= 0 and (self.head, layer) not in switches)
        ends = [self.patches()[name] for name in ("clean", "corrupt") if self.patch]
        return {
            "Patching": ends
            and [*(n for it in ends for n in (math.exp(it), it)), *range(self.model["layers"])],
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

    def sampled(self):
        """The position whose logits the sampler is shown on, and the step of the reply that follows it."""
        position = self.selected if self.selected >= 0 else len(self.ids) - 1 - bool(self.reply)
        return position, position + 1 - self.start

    def stand_in(self):
        given = only(self.fields, ["logits"])
        if self.source == "corpus":
            given = {"corpus": self.model["example_corpus"], "prompt": self.corpus_prompt}
        names = [*(it["name"] for it in self.model["sliders"]), "seed"]
        step = self.api.inspect(
            "next", **given, **{it: self.in_force(self.request, it) for it in names}, trace=100
        )
        return {
            "Logits from": [0] * (self.source == "corpus"),
            "Candidates": candidates(step, 11),
            "Stages": spread(step) + funnel(step, None),
            "The draw": draw(step),
        }

    def sources_view(self):
        if not self.question:
            return {}
        answer = self.api.ask(self.question)
        places = [[*dict.fromkeys(it["lines"]), it["score"]] for it in answer["passages"]]
        return {
            "Answer": [answer["relevance"]] + [answer["support"]] * (answer["answer"] is not None),
            "Passages": [n for it in places for n in it],
        }

    def sampler_view(self):
        if self.source != "model":
            return self.stand_in()
        position, at = self.sampled()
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
