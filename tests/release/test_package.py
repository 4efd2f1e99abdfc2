"""The Python package still has every name and parameter that each earlier release had."""

from observe import lost_names, python_names, recorded


def test_no_name_or_parameter_is_gone():
    found = python_names()
    assert [name for _, line in recorded("python.jsonl") for name in lost_names(line, found)] == []
