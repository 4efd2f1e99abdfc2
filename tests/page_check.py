"""Reads every number and tooltip off the explorer, and compares them with an `Oracle`'s."""

import json
import re

from oracle import shows

NUMBER = r"[<>+\u2212]?\d+(?:,\d{3})*(?:\.\d+)?%?"

# By card: each token's id, and each number in a text or a tooltip. A quoted text is not a figure, and what is
# apart has a check of its own below.
READ_NUMBERS = """(pattern) => {
  const NUMBER = new RegExp(pattern, "g");
  const QUOTES = "[data-id], .line span, .word-map li, code, .quote, q, blockquote, mark, .keys";
  const ECHOES = `.causes, h4[dir], [aria-label="The cause"] .status`;
  const APART = ".differences, .sampler-controls, .warning, canvas";
  const isQuoted = (text) => text.parentElement.closest(`${QUOTES}, ${ECHOES}`);
  const read = (node) => {
    if (node instanceof Text) return (!isQuoted(node) && node.data.match(NUMBER)) || [];
    if (!node.checkVisibility() || node.matches(APART)) return [];
    if (node.matches('[data-figure="Bytes"]')) return [node.querySelector("b").textContent];
    const title = node.matches(".lens code") ? "" : node.getAttribute("title") ?? "";
    const tooltip = (node.matches(".line span") ? title.split(" ").at(-1) : title).match(NUMBER) ?? [];
    const own = [node.dataset.id, ...tooltip, node.dataset.effect].filter(Boolean);
    return [...own, ...[...node.childNodes].flatMap(read)];
  };
  const cards = [...document.querySelectorAll(".view section.card, patch-map")];
  const all = cards.map((it) => [it.ariaLabel ?? "Patching", read(it)]);
  return Object.fromEntries(all.filter(([, numbers]) => numbers.length > 0));
}"""

# What each cell tells a pointer. A canvas is widened for that, so that a cell has whole pixels.
READ_CELLS = """(all) => all.map((it) => {
  const [style, columns, rows] = [it.style.cssText, it.width, it.height];
  it.style.cssText = `width: ${4 * columns}px; min-width: ${4 * columns}px; max-width: none`;
  const { left, top, height } = it.getBoundingClientRect();
  const cell = (x, y) => {
    const [clientX, clientY] = [left + 4 * x + 2, top + ((y + 0.5) * height) / rows];
    it.dispatchEvent(new PointerEvent("pointermove", { clientX, clientY }));
    return it.title;
  };
  const row = (_, y) => Array.from({ length: columns }, (_, x) => cell(x, y));
  const tooltips = Array.from({ length: rows }, row);
  it.style.cssText = style;
  return [it.ariaLabel, tooltips];
})"""

READ_SLIDERS = """(all) => all.map((it) => {
  const [box, range] = it.querySelectorAll("input");
  return [range.name, box.value || box.placeholder, range.valueAsNumber, it.title];
})"""

READ_DIFFERENCES = """(all) => all.filter((it) => it.checkVisibility()).map((it) => [
  it.closest("[data-branch]")?.dataset.branch ?? (it.closest(".edits") ? "editor" : "rival"),
  ...[...it.children].map((part) => part.textContent),
])"""


def check(page, oracle):
    """Returns how many numbers were compared."""
    parts = [check_cards, check_cells, check_controls, check_differences, check_warnings]
    return sum(part(page, oracle) for part in parts)


def agree(what, texts, values):
    is_right = len(texts) == len(values) and all(map(shows, texts, values))
    assert is_right, f"{what} shows\n{texts}\nbut the API has\n{values}"
    return len(texts)


def check_cards(page, oracle):
    shown, expected = page.evaluate(READ_NUMBERS, NUMBER), oracle.numbers()
    assert shown.keys() == expected.keys(), (shown.keys(), expected.keys())
    header = re.findall(NUMBER, page.locator(".model > :last-child").inner_text())
    sizes = [oracle.model[name] for name in ("layers", "heads", "vocab")]
    return agree("the header", header, sizes) + sum(agree(it, shown[it], expected[it]) for it in shown)


def check_cells(page, oracle):
    shown = page.locator("canvas.pixels:visible").evaluate_all(READ_CELLS)
    expected, count = oracle.canvases(), 0
    assert [(name, len(rows)) for name, rows in shown] == [(name, len(rows)) for name, rows in expected]
    for (name, tooltips), (_, rows) in zip(shown, expected, strict=True):
        for cells, values in zip(tooltips, rows, strict=True):
            # The token between a cell's place and its value is a quoted text.
            parts = [(re.search(NUMBER, it)[0], *re.findall(NUMBER, it.rpartition(": ")[2])) for it in cells]
            count += agree(name, [text for it in parts for text in it], [n for it in values for n in it])
    return count


def check_controls(page, oracle):
    """A closed card's controls are kept up to date too."""
    described = {it["name"]: it for it in oracle.model["sliders"]}
    helps = {it["name"]: it["help"] for it in oracle.model["fields"]}
    sliders = page.locator(".sampler-controls .slider").evaluate_all(READ_SLIDERS)
    assert [it[0] for it in sliders] == list(described) * (oracle.view in ("sampler", "loop"))
    for name, text, position, tooltip in sliders:
        value, limits = oracle.in_force(oracle.request, name), described[name]["range"]
        assert (float(text), tooltip) == (value, helps[name]), name
        assert abs(position - min(max(value, limits["min"]), limits["max"])) <= limits["step"] / 2, name
    boxes = page.locator(".sampler-controls .field > input").evaluate_all(
        "all => all.map(it => [it.name, it.value])"
    )
    assert all(json.loads(text) == oracle.request[name] for name, text in boxes), boxes
    return 2 * len(sliders) + len(boxes)


def check_differences(page, oracle):
    shown = page.locator(".differences > :has(del)").evaluate_all(READ_DIFFERENCES)
    expected, count = oracle.differences(), 0
    figures = {(place, name): texts for place, name, *texts in shown if name in oracle.FIGURES}
    assert figures.keys() == expected.keys(), (figures, expected)
    for key, texts in figures.items():
        for text, values in zip(texts, expected[key], strict=True):
            count += agree(key, re.findall(r"\d+(?:\.\d+)?", text), values)
    return count


def check_warnings(page, oracle):
    shown = page.locator(".view .warning:visible").all_text_contents()
    assert shown == oracle.warnings(), (shown, oracle.warnings())
    return sum(len(re.findall(NUMBER, text)) for text in shown)


def marked_span(page):
    marked = page.locator('[aria-label="Reply"] [role="option"]').evaluate_all(
        "all => all.map(it => it.matches('.spanned'))"
    )
    return [marked.index(True), marked.index(True) + sum(marked)] if any(marked) else None


def cell_tooltip(page, name, across, down):
    """What a heat map tells a pointer at these shares of its width and height."""
    canvas = page.get_by_role("img", name=name)
    box = canvas.bounding_box()
    canvas.hover(position={"x": across * box["width"], "y": down * box["height"]})
    return canvas.get_attribute("title")
