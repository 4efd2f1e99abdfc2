"""A seeded random walk through the explorer, which compares the page with the API after every action."""

import json
import subprocess
from collections import Counter
from contextlib import ExitStack
from functools import cache
from random import Random

from browser import Explorer
from harness import Server
from oracle import Api, Oracle
from page_check import check, marked_span
from playwright.sync_api import expect

VIEWS = ["Tokens", "Embeddings", "Transformer", "Sampler", "The loop"]
PROMPTS = ["It rains. The door is red. Why?", "the sky is blue ", "Größe ✓ <b>1</b>\nIs it so?", "a"]
START = {"max_tokens": 8, "compare": "the keeper", "words": "the, and, of, lighthouse"}
START |= {"clean": "1+2=", "corrupt": "1+5=", "answer": "3", "logits": "a=3, b=2.5, c=-1"}

# The very functions that Share calls.
LINK = "async () => (await import('/explorer/src/core/address.js')).link()"
CURLS = """async () => {
  const [{ allBranches }, { asCurl }] = await Promise.all(
    ["tree", "snippets"].map((name) => import(`/explorer/src/core/${name}.js`)),
  );
  // Branches that are out of view are made last, and nothing on the page waits for them.
  while (allBranches().some((branch) => branch.phase !== "ended")) await new Promise(requestAnimationFrame);
  return allBranches().map((branch) => [branch.plan.id, asCurl(branch.call, false), branch.message.content]);
}"""


def text_of(choice):
    return choice["message"]["content"] or "" if "message" in choice else choice["text"]


@cache
def run_curl(command):
    answer = subprocess.run(["bash", "-c", command], check=True, capture_output=True).stdout
    return text_of(json.loads(answer)["choices"][0])


class Walk:
    """Each method that `actions` names is one thing that a user does."""

    def __init__(self, browser, servers, seed, flags):
        self.servers, self.flags, self.random = servers, flags, Random(seed)
        self.server = servers.enter_context(Server(*flags))
        self.api, self.explorer = Api(self.server), Explorer(browser, self.server)
        self.page = self.explorer.page
        self.explorer.open(**START)
        self.oracle = Oracle(self.api, self.page.evaluate(LINK))

    def actions(self):
        """Those that the page offers now, each with its weight."""
        oracle, offers = self.oracle, self.page.locator("button:enabled:visible").all_text_contents()
        anywhere = {"view": 7, "edit": 1.5, "mode": 0.5, "generate": 2, "reload": 1, "restart": 0.7}
        anywhere |= {
            "undo": "Undo" in offers,
            "redo": 2 * ("Redo" in offers),
            "ask": "Ask the documents" in offers,
        }
        anywhere["back"] = 1.5 * self.page.evaluate("navigation.canGoBack")
        here = {
            "tokens": {"select": 4},
            "embeddings": {"select": 4, "depth": 2},
            "transformer": {"select": 4, "layer": 2, "head": 5, "switch": 8 * (oracle.head >= 0), "patch": 4},
            "sampler": {
                "select": 4 * (oracle.source == "model"),
                "slide": 6,
                "source": 3,
                "write": 4 * ("Write a word" in offers),
            },
            "sources": {},
            "loop": {"slide": 2, "ban": 1.5, "color": 0.5},
        }[oracle.view]
        if oracle.view == "loop" and oracle.plan:
            here |= {"select": 4, "take": 8 * ("Take" in offers), "reseed": 1, "choose": 2, "cause": 2}
            here |= {"delete": len(oracle.plans) / 3, "compare": 2 * (len(oracle.plans) > 1)}
        return anywhere | here

    def pick(self, locator):
        return locator.nth(self.random.randrange(locator.count()))

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def view(self):
        self.press(self.random.choice([*VIEWS, "The loop"]))

    def edit(self):
        self.page.get_by_role("textbox", name="Prompt", exact=True).fill(self.random.choice(PROMPTS))

    def mode(self):
        self.page.get_by_role("radio", name=self.random.choice(["Chat", "Plain text"])).check()

    def generate(self):
        self.press("Generate")

    def reseed(self):
        self.press("New seed")

    def undo(self):
        self.press("Undo")

    def redo(self):
        self.press("Redo")

    def select(self):
        self.pick(self.explorer.tokens("Reply" if self.oracle.view == "loop" else "Tokens")).dispatch_event(
            "click"
        )

    def depth(self):
        self.page.get_by_role("slider", name="Layers").fill(str(self.random.randint(1, 2)))

    def layer(self):
        self.page.get_by_role("slider", name="Layer").fill(str(self.random.randrange(2)))

    def head(self):
        self.page.get_by_role("combobox", name="Head").select_option(str(self.random.randrange(-1, 4)))
        self.page.get_by_label("Leave out the first token").set_checked(self.random.random() < 0.5)

    def switch(self):
        self.pick(self.page.get_by_role("button", name="Switch o")).click()

    def patch(self):
        if not self.page.get_by_role("combobox", name="Site").is_visible():
            self.page.get_by_role("heading", name="Patching").click()
        self.page.get_by_role("combobox", name="Site").select_option(
            self.random.choice(["residual", "attention", "feed_forward"])
        )
        if not self.oracle.patch:
            self.press("Run the patches")

    def source(self):
        self.page.get_by_role(
            "radio", name=self.random.choice(["Model", "Word counts", "Typed logits"])
        ).check()

    def write(self):
        text = self.page.get_by_label("Text so far")
        before = text.input_value()
        self.press("Write a word")
        expect(text).not_to_have_value(before)

    def ask(self):
        self.press("Ask the documents")

    def settings(self, change):
        is_folded = self.oracle.view == "loop"
        for act in [self.unfold, change, self.unfold] if is_folded else [change]:
            act()

    def unfold(self):
        self.page.get_by_text("Settings, schema and bans").click()

    def slide(self):
        name, values = self.random.choice(
            [("temperature", [0, 0.5, 1.5]), ("top_k", [0, 3, 20]), ("top_p", [0.3, 1])]
        )
        self.settings(
            lambda: self.page.get_by_role("slider", name=name).fill(str(self.random.choice(values)))
        )

    def ban(self):
        self.settings(
            lambda: self.page.get_by_label("Banned strings").fill(self.random.choice(["", "e", "th \nin"]))
        )

    def color(self):
        self.page.get_by_role("radio", name=self.random.choice(["Probability", "Entropy"])).check()

    def take(self):
        self.pick(self.page.get_by_role("button", name="Branch with")).click()

    def choose(self):
        self.pick(self.page.locator(".branch > :first-child")).click()

    def compare(self):
        self.pick(self.page.get_by_role("button", name="Compare with", disabled=False)).click()

    def delete(self):
        self.pick(self.page.get_by_role("button", name="Delete branch")).click()

    def cause(self):
        if not self.oracle.cause:
            for shift in (False, True):
                self.pick(self.explorer.tokens("Reply")).dispatch_event("click", {"shiftKey": shift})
        self.page.locator(".causes > :first-child").click()

    def wait_for_address(self):
        link = self.page.evaluate(LINK)
        self.page.wait_for_url(lambda url: url == link)
        return link

    def back(self):
        self.page.go_back()
        self.explorer.settle()
        now = Oracle(self.api, self.page.evaluate(LINK))
        assert (now.request, now.plans) == (self.oracle.request, self.oracle.plans)

    def reload(self):
        link = self.wait_for_address()
        self.page.reload()
        self.explorer.settle()
        before, now = (Oracle(self.api, it) for it in (link, self.page.evaluate(LINK)))
        assert (now.plans, now.fields | {"tree": ""}) == (before.plans, before.fields | {"tree": ""})

    def restart(self):
        """A branch is begun while the server is down, and tried again once it is back."""
        self.servers.close()
        self.press("Generate")
        self.explorer.settle()
        self.server = self.api.server = self.servers.enter_context(Server(*self.flags, port=self.server.port))
        if (again := self.page.get_by_role("button", name="Try again")).count():
            again.first.click()
        self.explorer.expect_fault("ERR_CONNECTION_REFUSED")

    def check(self):
        self.explorer.settle()
        self.oracle = Oracle(self.api, self.page.evaluate(LINK), marked_span(self.page))
        for id, curl, text in self.page.evaluate(CURLS):
            assert run_curl(curl) == text == text_of(self.api.choice(self.oracle.plans[id])), curl
        faults = self.explorer.faults + self.page.get_by_role("alert").all_inner_texts()
        assert not faults, faults
        return check(self.page, self.oracle)


def walk(browser, seed, length, first=(), flags=()):
    """Takes the actions in `first`, then random ones. Counts them, and the numbers that were compared."""
    taken, numbers = [], 0
    with ExitStack() as servers:
        walker = Walk(browser, servers, seed, flags)
        try:
            while len(taken) < length:
                actions = walker.actions()
                (action,) = first[len(taken) :][:1] or walker.random.choices(
                    list(actions), list(actions.values())
                )
                taken.append(action)
                getattr(walker, action)()
                numbers += walker.check()
        except Exception as error:
            error.add_note(
                f"after {len(taken)} actions, ending {taken[-8:]}, at {walker.page.evaluate(LINK)}"
            )
            raise
        finally:
            walker.page.close()
    return Counter(taken), numbers
