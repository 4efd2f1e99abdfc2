"""Agent frameworks, with their default settings, call a tool on real weights and answer from its result.

They are only ever started inside a network namespace that has nothing but loopback, with a throwaway home
and a dummy key: the test runs this file as a program there.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BINARY, GRANITE, Server
from isolation import require_isolation, run_isolated

QUESTION = "What is the weather in Oslo?"
VERCEL = Path(__file__).with_name("vercel")
asked = []


@pytest.mark.parametrize("framework", ["langchain", "pydantic_ai", "vercel"])
def test_an_agent_answers_from_its_tool(framework, tmp_path):
    pulled = subprocess.run([BINARY, "pull", GRANITE], check=True, stdout=subprocess.PIPE, text=True)
    if framework == "vercel":
        shutil.copytree(VERCEL, tmp_path, dirs_exist_ok=True)
        subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=tmp_path, check=True)
    keys = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], "unused")
    run_isolated(
        __file__,
        FRAMEWORK=framework,
        MODEL=pulled.stdout.strip(),
        HOME=str(tmp_path),
        DO_NOT_TRACK="1",
        **keys,
    )


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    asked.append(city)
    return '{"temperature_celsius": 17, "sky": "cloudy"}'


def langchain(url):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    for model in [
        ChatOpenAI(base_url=f"{url}/v1", model="local"),
        ChatOpenAI(base_url=f"{url}/v1", model="local", use_responses_api=True),
        ChatAnthropic(base_url=url, model="local"),
    ]:
        yield create_agent(model, [get_weather]).invoke({"messages": [QUESTION]})["messages"][-1].text


def pydantic_ai(url):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    for model in [
        OpenAIChatModel("local", provider=OpenAIProvider(base_url=f"{url}/v1")),
        OpenAIResponsesModel("local", provider=OpenAIProvider(base_url=f"{url}/v1")),
        AnthropicModel("local", provider=AnthropicProvider(base_url=url)),
    ]:
        yield Agent(model, tools=[get_weather]).run_sync(QUESTION).output


def vercel(url):
    for api in ["chat", "responses", "messages"]:
        command = ["node", Path.home() / "agent.mjs", url, api, QUESTION]
        city, answer = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split(
            "\n", 1
        )
        asked.append(city)
        yield answer


def main():
    require_isolation()
    with Server(model=os.environ["MODEL"]) as server:
        for answer in globals()[os.environ["FRAMEWORK"]](server.url):
            print(asked, answer, file=sys.stderr)
            assert "Oslo" in asked.pop()
            assert "17" in answer
        for route in ["chat/completions", "responses", "messages"]:
            assert server.metric("http_responses_total", route=f"/v1/{route}", status="200") >= 2


if __name__ == "__main__":
    main()
