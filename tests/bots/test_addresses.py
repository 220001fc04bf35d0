"""Pure functions of a URL, an address or the environment. Nothing here connects."""

import os

import pytest

from amnesia_check.bots import library_imports
from amnesia_check.bots.addresses import Refusal, addresses_in
from amnesia_check.environment import DUMMY_KEY, bot_environment

LAB = "http://127.0.0.1:1"


@pytest.mark.parametrize(
    "address",
    [
        "api.openai.com:443",
        "shop.openai.azure.com:443",
        "api.anthropic.com",
        "generativelanguage.googleapis.com:443",
        "europe-west4-aiplatform.googleapis.com:443",
        "api.groq.com:443",
        "api.mistral.ai:443",
        "bedrock-runtime.eu-west-1.amazonaws.com:443",
        "openrouter.ai:443",
        "127.0.0.1:11434",
    ],
)
@pytest.mark.parametrize("in_lesson", [False, True])
def test_a_models_host_gets_no_advice_to_allow_it(address, in_lesson):
    message = Refusal(address).message(in_lesson)
    assert address in message and "--allow" not in message and "bot.run" not in message


@pytest.mark.parametrize("address", ["db.linux.ai:5432", "dynamodb.eu-west-1.amazonaws.com:443"])
def test_another_host_gets_the_options(address):
    message = Refusal(address).message()
    assert "--env 'NAME={database_url}'" in message and f"--allow {address}" in message


@pytest.mark.parametrize(
    ("setting", "addresses"),
    [
        ("redis://:secret@cache/0", [("cache", 6379)]),
        ("unix:///run/redis.sock", [("/run/redis.sock", 0)]),
        ("postgresql+asyncpg://me@[::1]/shop", [("::1", 5432)]),
        ("postgres://one:1,two/shop", [("one", 1), ("two", 5432)]),
        ("postgresql:///shop", [("localhost", 5432)]),
        ("postgresql:///shop?host=/run/pg&port=6", [("/run/pg/.s.PGSQL.6", 0)]),
        ("postgresql://%2Frun%2Fpg/shop", [("/run/pg/.s.PGSQL.5432", 0)]),
        ("postgresql://named/shop?hostaddr=10.0.0.1", [("10.0.0.1", 5432)]),
        ("127.0.0.1:8000", [("127.0.0.1", 8000)]),
        *((text, []) for text in ["sqlite:///lab.db", "in memory", "{a}:{b}", "http://[", ""]),
    ],
)
def test_the_addresses_in_a_setting(setting, addresses, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    assert addresses_in(setting) == addresses


@pytest.mark.parametrize(
    ("names", "becomes"),
    [
        ("OPENAI_MODEL ANTHROPIC_MODEL AZURE_OPENAI_DEPLOYMENT OPENAI_API_VERSION", "mine"),
        ("AWS_DEFAULT_REGION LANGCHAIN_PROJECT OPENAI_MAX_TOKENS MEMORY_KEY DB_URI", "mine"),
        ("ANTHROPIC_API_KEY GOOGLE_API_KEY AWS_SECRET_ACCESS_KEY AZURE_OPENAI_KEY", DUMMY_KEY),
        ("DEEPSEEK_API_KEY TAVILY_API_KEY REPLICATE_API_TOKEN MY_OPENAI_KEY", DUMMY_KEY),
        ("ANTHROPIC_BASE_URL OLLAMA_HOST OLLAMA_URL AZURE_OPENAI_BASE_URL AWS_ENDPOINT_URL", LAB),
        ("OPENAI_API_BASE OPENAI_ENDPOINT", f"{LAB}/v1"),
        ("AWS_SESSION_TOKEN AWS_BEARER_TOKEN_BEDROCK AWS_ENDPOINT_URL_BEDROCK_RUNTIME", None),
        ("ANTHROPIC_AUTH_TOKEN AZURE_OPENAI_AD_TOKEN GOOGLE_GENAI_USE_VERTEXAI AWS_PROFILE", None),
        ("LANGSMITH_API_KEY LANGSMITH_GATEWAY LANGFUSE_SECRET_KEY LAB_API_KEY HTTPS_PROXY", None),
    ],
)
def test_keys_and_addresses_are_replaced_and_the_rest_is_kept(names, becomes, monkeypatch):
    monkeypatch.setattr(os, "environ", dict.fromkeys(names.split(), "mine"))
    environment = bot_environment(f"{LAB}/v1", "", "")
    assert {name: environment.get(name) for name in os.environ} == dict.fromkeys(
        os.environ, becomes
    )


def test_a_spare_imports_clients_ahead_but_never_ollama(tmp_path):
    """ollama reads its address when it is imported, and a spare does not know it yet."""
    source = "import ollama, groq\nfrom langchain_ollama import ChatOllama\nM = 'anthropic:claude'"
    (tmp_path / "bot.py").write_text(source, "utf-8")
    modules = {module for module, *_ in library_imports(tmp_path / "bot.py")}
    assert {"groq", "langchain_anthropic"} < modules and "ollama" not in str(modules)
