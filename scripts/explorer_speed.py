"""Measures, in Chromium, how fast a slider answers and how smoothly a 2,000-token reply is drawn.

Usage: python scripts/explorer_speed.py [MODEL]. The sliders use MODEL. The reply comes from the tiny test
model, slowed on the wire to about 200 tokens a second. PELLUCID_BIN names the binary.

Beside the times on the clock it gives the page's own CPU time, which other work on the machine hardly moves.
"""

import json
import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from browser import Explorer, chromium
from harness import SMOL, Server
from playwright.sync_api import Route

REPLY_TOKENS = 2000
WIRE = {"offline": False, "latency": 0, "downloadThroughput": 1_000_000, "uploadThroughput": -1}

# From each input event to the end of the frame that shows its answer.
MOVE_SLIDER = """async () => {
  const slider = document.querySelector('input[type="range"][name="temperature"]');
  const answer = document.querySelector("server-answer");
  const times = [];
  for (let move = 0; move < 40; move++) {
    const start = performance.now();
    const changed = new Promise(done => new MutationObserver(done).observe(answer, { childList: true }));
    slider.value = 0.3 + (move % 25) * 0.05;
    slider.dispatchEvent(new Event("input"));
    await changed;
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    times.push(performance.now() - start);
  }
  return times;
}"""

TIME_FRAMES = """async () => {
  const frame = () => new Promise(requestAnimationFrame);
  const gaps = [];
  for (let last = await frame(); document.querySelector('[data-writing="true"]'); ) {
    const now = await frame();
    gaps.push(now - last);
    last = now;
  }
  return gaps;
}"""

MOVE_SELECTION = """async () => {
  const [reply, times] = [document.querySelector('token-strip[aria-label="Reply"]'), []];
  for (let move = 0; move < 40; move++) {
    const start = performance.now();
    reply.dispatchEvent(new KeyboardEvent("keydown", { key: "PageUp" }));
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    times.push(performance.now() - start);
  }
  return times;
}"""


def measure(explorer: Explorer, what: str, script: str) -> None:
    devtools = explorer.page.context.new_cdp_session(explorer.page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
    times = explorer.page.evaluate(script)
    metrics = {entry["name"]: entry["value"] for entry in devtools.send("Performance.getMetrics")["metrics"]}
    devtools.detach()
    median, high = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    cpu = metrics["TaskDuration"] * 1000 / len(times)
    print(f"{what} ({len(times)}): median {median:.0f} ms, 95% under {high:.0f}; page's CPU {cpu:.1f} each")


def never_end(route: Route) -> None:
    route.continue_(post_data={**json.loads(route.request.post_data or ""), "ignore_eos": True})


def main(model: str = SMOL) -> None:
    with chromium() as browser:
        with Server(model=model) as server:
            explorer = Explorer(browser, server)
            explorer.open(view="sampler")
            measure(explorer, "slider to redrawn step", MOVE_SLIDER)
        with Server() as server:
            explorer = Explorer(browser, server)
            explorer.open(view="loop", max_tokens=REPLY_TOKENS)
            explorer.page.route("**/completions", never_end)
            wire = explorer.page.context.new_cdp_session(explorer.page)
            wire.send("Network.enable")
            wire.send("Network.emulateNetworkConditions", WIRE)
            explorer.page.get_by_role("button", name="Generate").click()
            explorer.page.wait_for_selector('[data-writing="true"]')
            measure(explorer, "frame while the reply arrives", TIME_FRAMES)
            assert len(explorer.ids("Reply")) == REPLY_TOKENS
            measure(explorer, "selecting a token in it", MOVE_SELECTION)
            assert explorer.tokens("Reply").nth(REPLY_TOKENS - 1 - 40 * 20).get_attribute("aria-selected")


if __name__ == "__main__":
    main(*sys.argv[1:])
