"""A reply as coloured tokens. The colours are translucent, to suit light and dark themes."""

import codecs
import html
import math
from collections.abc import Iterator

from .types import Choice, Token

_BOX = "white-space:pre-wrap;font-family:monospace;line-height:1.6;text-align:left"
# Notebooks would otherwise typeset the text between two dollar signs.
_NOT_MATH = "tex2jax_ignore mathjax_ignore"


def choices_html(choices: list[Choice], seed: int) -> str:
    """Each choice's tokens, with a caption."""
    return "".join(_choice_html(choice, seed) for choice in choices)


def _choice_html(choice: Choice, seed: int) -> str:
    scored = choice.logprobs or choice.trace or []
    if scored:
        tokens = [(entry.token, math.exp(entry.logprob or 0)) for entry in scored]
        spans = [
            _span(text, f"rgba(240,110,30,{0.7 * (1 - p):.2f})", f"{p:.1%}") for text, p in _whole(tokens)
        ]
        legend = "the stronger the colour, the less likely the token"
    else:
        texts = [text for text, _ in _whole([(token, 1.0) for token in choice.tokens])]
        spans = [
            _span(text, f"rgba(70,130,230,{0.3 if at % 2 else 0.1})", "") for at, text in enumerate(texts)
        ]
        legend = "logprobs=True colours tokens by probability"
    caption = html.escape(f"{choice.stop_cause} · seed {seed} · {legend}")
    box = f'<div class="{_NOT_MATH}" style="{_BOX}">{"".join(spans)}</div>'
    return f'{box}<div style="opacity:.6;font-size:smaller">{caption}</div>'


def _whole(tokens: list[tuple[Token, float]]) -> Iterator[tuple[str, float]]:
    """Joins the tokens that share a character, and multiplies their probabilities."""
    decoder, joint = codecs.getincrementaldecoder("utf-8")("replace"), 1.0
    for number, (token, probability) in enumerate(tokens, 1):
        joint *= probability
        if text := decoder.decode(token.bytes, final=number == len(tokens)):
            yield text, joint
            joint = 1.0


def _span(text: str, colour: str, title: str) -> str:
    return f'<span style="background:{colour}" title="{title}">{html.escape(text)}</span>'
