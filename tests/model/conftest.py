import os
import sys

import pytest

from apart import GEMINI, installed_apart

MODELS = [
    "openai:gpt-5.4-mini",
    "azure_openai:gpt-5.4-mini",
    "anthropic:claude-sonnet-4-5",
    pytest.param("google_genai:gemini-2.5-flash", marks=pytest.mark.installs),
    "ollama:llama3.1",
    "groq:llama-3.3-70b-versatile",
    "mistralai:mistral-large-latest",
    "bedrock_converse:us.anthropic.claude-sonnet-4-5-20250929-v1:0",
]


@pytest.fixture(scope="session")
def gemini(request):
    """Puts Gemini's client on this process's path, and on that of the bots that it starts."""
    folder = installed_apart(request, *GEMINI)
    sys.path.append(str(folder))
    return folder


@pytest.fixture
def answer_with(model, monkeypatch):
    return lambda respond: monkeypatch.setattr(model, "_respond", respond)


@pytest.fixture(params=MODELS, ids=lambda name: name.partition(":")[0])
def name(request, model, monkeypatch):
    """A provider and one of its models. Its variables point at `model` before any client exists."""
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
    if request.param.startswith("google"):
        monkeypatch.setenv("PYTHONPATH", str(request.getfixturevalue("gemini")))
    return request.param
