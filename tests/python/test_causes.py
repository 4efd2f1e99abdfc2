import json

import numpy as np
import pytest
from harness import ROOT, TINY

import pellucid

EXPECTED = json.loads((ROOT / "fixtures/expected/edits.json").read_text())


def test_a_lone_adapter_applies_until_it_is_turned_off(model):
    adapted = pellucid.Model(TINY, lora=ROOT / "fixtures/adapters/tiny-chat", kv="f32", threads=1)
    expected = EXPECTED["adapters"]["tiny-chat"]["logprobs"]
    assert adapted.adapters == ["tiny-chat"]
    assert adapted.score(EXPECTED["ids"]).logprobs == pytest.approx(expected, abs=1e-3)
    assert adapted.score(EXPECTED["ids"], adapter="none").logprobs != pytest.approx(expected, abs=0.05)


def test_activations_go_back_in_as_an_edit(model):
    read = model.activations("1+2=", layers=[0], token=2)
    assert (read.values.shape, read.values.dtype) == ((1, 1, 64), np.float32)
    edit = {"site": "residual", "layer": 0, "positions": [2, 3], "scale": 0, "add": read.values[0, 0]}
    restored = model.patch("1+2=", "1+5=", "3").restored[0, 2]
    assert model.score("1+5=3", edits=[edit]).logprobs[-1] == restored
    assert model.edited(edits=[edit]).lens("1+5=") == model.lens("1+5=", edits=[edit]) != model.lens("1+5=")


def test_a_saved_vector_adds_its_directions(model, tmp_path):
    vector = model.control_vector(["good"], ["bad"])
    vector.save(tmp_path / "v.gguf")
    steered = pellucid.Model(TINY, vector={"v": tmp_path / "v.gguf"}, threads=1)
    edits = [{"site": "residual", "layer": layer, "add": 2 * add} for layer, add in vector.directions.items()]
    assert (
        steered.score("one two", steer={"v": 2})
        == model.score("one two", edits=edits)
        != model.score("one two")
    )


def test_why_names_the_parts(model):
    why = model.why("It rains. Why?", system="Be brief.", reply="Clouds", span=(0, 2), max_tokens=3)
    assert [(part.message, part.text) for part in why.parts] == [
        (0, "Be brief."),
        (1, "It rains."),
        (1, " Why?"),
    ]
    assert why.span == "Cl"
