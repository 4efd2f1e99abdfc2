"""The explorer under a long random walk, in Firefox, with a start token and with a large text."""

import os
import subprocess

from browser import Explorer, chromium, firefox
from harness import BINARY, ROOT, Server
from isolation import require_isolation, run_isolated
from main_path import follow_main_path, with_start_token
from walk import walk


def test_300_random_actions_show_only_what_the_api_says(tmp_path):
    (tmp_path / "door.txt").write_text("It rains.\nThe door is red, because the keeper painted it.\n")
    (tmp_path / "sky.txt").write_text("The sky is blue.")
    index = tmp_path / "index.db"
    subprocess.run([BINARY, "index", *tmp_path.glob("*.txt"), "-o", index], check=True, capture_output=True)
    with chromium() as browser:
        taken, numbers = walk(browser, seed=1, length=300, flags=["--index", index])
    print(f"\n{numbers} numbers compared, after {dict(taken)}")
    assert taken.keys() >= {"edit", "view", "slide", "take", "back", "reload", "restart", "cause", "switch"}
    assert taken.keys() >= {"patch", "source", "write", "ask"}


def test_the_main_path_where_the_tokenizer_adds_a_start_token(tmp_path):
    with chromium() as browser, Server("--threads", 1, model=with_start_token(tmp_path)) as server:
        explorer = Explorer(browser, server)
        follow_main_path(explorer)
        explorer.open(chat="false", prompt="the sky", max_tokens=4)
        assert explorer.ids() == server.post("/tokenize", prompt="the sky")["tokens"]
        assert explorer.page.locator('[aria-label="Tokens"] .template').evaluate_all(
            "all => all.map(it => it.dataset.id)"
        ) == ["1"]
        assert explorer.faults == []


def test_a_large_corpus_outlives_a_reload():
    with chromium() as browser, Server() as server:
        explorer = Explorer(browser, server)
        explorer.open(view="sampler", source="corpus")
        box = explorer.page.locator('[name="corpus"]')
        box.evaluate(
            "(box, value) => Object.assign(box, { hidden: true, value }).dispatchEvent(new Event('input'))",
            "the tide " * 260_000,
        )
        explorer.page.wait_for_url("**kept")
        kept = explorer.page.evaluate("history.state.kept.length")
        explorer.page.reload()
        explorer.settle()
        assert box.evaluate("box => box.value.length") == 2_340_000 < kept


def test_the_main_path_in_firefox():
    # Firefox calls other hosts of its own accord.
    path = [os.environ.get("PELLUCID_FIREFOX_PLAYWRIGHT"), str(ROOT / "tests")]
    run_isolated(__file__, PYTHONPATH=os.pathsep.join(filter(None, path)))


if __name__ == "__main__":
    require_isolation()
    with firefox() as browser, Server() as server:
        explorer = Explorer(browser, server)
        follow_main_path(explorer)
        assert explorer.faults == []
        print(f"\nthe main path passed in Firefox {browser.version}")
