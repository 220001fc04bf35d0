import re
from pathlib import Path

import pytest
from langchain.chat_models import init_chat_model

from amnesia_check.environment import LESSON_MODEL
from chat_model import DEFAULT_MODEL, chat_model

ROOT = Path(__file__).parents[2]
NAME = DEFAULT_MODEL.removeprefix("openai:")


def test_the_default_is_a_current_model_that_calls_tools(model):
    profile = init_chat_model(DEFAULT_MODEL).profile
    assert profile["tool_calling"] and profile.get("status") != "deprecated"


def test_no_snippet_lesson_or_page_names_another_model_of_openai():
    patterns = "README.md", "snippets/*.*", "docs/*.md", "notebooks/**/*.ipynb", "notebooks/*/*.py"
    named = {
        (file.name, name)
        for pattern in patterns
        for file in ROOT.glob(pattern)
        for name in re.findall(r"gpt-\d[\w.-]*\w", file.read_text(encoding="utf-8"))
    }
    assert {each for each in named if each[1] != NAME} == set()
    assert LESSON_MODEL["OPENAI_MODEL"] == NAME


@pytest.mark.parametrize(
    "settings, client, name",
    [
        ({}, "ChatOpenAI", NAME),
        ({"OPENAI_MODEL": "ft:mine:shop"}, "ChatOpenAI", "ft:mine:shop"),
        ({"OPENAI_MODEL": "mine", "CHAT_MODEL": "anthropic:claude"}, "ChatAnthropic", "claude"),
        ({"CHAT_MODEL": "ollama:llama3:8b"}, "ChatOllama", "llama3:8b"),
        ({"CHAT_MODEL": "bedrock_converse:amazon.nova"}, "ChatBedrockConverse", "amazon.nova"),
    ],
)
def test_the_environment_names_the_model(model, monkeypatch, settings, client, name):
    for variable in LESSON_MODEL:
        monkeypatch.delenv(variable, raising=False)
    for variable, value in settings.items():
        monkeypatch.setenv(variable, value)
    chosen = chat_model()
    assert type(chosen).__name__ == client and name in vars(chosen).values()
    assert chosen.invoke("Hello").text


def test_a_call_has_a_time_limit_that_the_caller_can_move(model):
    assert (chat_model().request_timeout, chat_model(timeout=5).request_timeout) == (30, 5)
