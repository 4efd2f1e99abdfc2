"""LangChain's ChatOpenAI, with only its base URL changed."""

import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI
from pydantic import BaseModel


class Verdict(BaseModel):
    """Whether a message is urgent."""

    urgent: bool


@pytest.fixture
def model(tiny):
    # LangChain sends a JSON Schema only under the name of a model that it knows to take one.
    options = {"model": "gpt-4o", "seed": 7, "max_tokens": 120, "stream_usage": True}
    return ChatOpenAI(base_url=f"{tiny.url}/v1", api_key="none", **options)


def test_invoke_and_stream_agree(model):
    whole = model.invoke("Hello")
    first, *rest = model.stream("Hello")
    streamed = sum(rest, first)
    assert whole.content
    assert streamed.content == whole.content
    assert streamed.usage_metadata["total_tokens"] == whole.usage_metadata["total_tokens"]


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_structured_output(model, method):
    assert isinstance(model.with_structured_output(Verdict, method=method).invoke("Hello"), Verdict)


def test_a_tool_round_trip(model):
    asked = model.bind_tools([Verdict], tool_choice="any").invoke("Hello")
    [call] = asked.tool_calls
    Verdict.model_validate(call["args"])
    answered = model.invoke([HumanMessage("Hello"), asked, ToolMessage("noted", tool_call_id=call["id"])])
    assert answered.content
