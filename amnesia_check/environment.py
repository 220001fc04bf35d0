"""The environment that keeps a bot away from the user's real models, stores and tracing."""

import os
import re
from collections.abc import Iterator

DUMMY_KEY = "the-lab-needs-no-key"
# What the lessons name as their model, whatever the learner's shell says: a name decides the route
# that a client takes. It is the default of snippets/chat_model.py.
LESSON_MODEL = {"OPENAI_MODEL": "gpt-5.4-mini", "CHAT_MODEL": ""}

# By the start of its variables: a provider's path at the lab's model, and their ends.
_PROVIDERS = {
    "OPENAI": ("/v1", "BASE_URL API_BASE", "API_KEY"),
    "AZURE_OPENAI": ("", "ENDPOINT", "API_KEY"),
    "ANTHROPIC": ("", "API_URL BASE_URL", "API_KEY"),
    "GOOGLE_GEMINI": ("", "BASE_URL", ""),
    "GOOGLE": ("", "", "API_KEY"),
    "GEMINI": ("", "", "API_KEY"),
    "OLLAMA": ("", "HOST BASE_URL", ""),
    "GROQ": ("/groq", "API_BASE BASE_URL", "API_KEY"),
    "MISTRAL": ("/mistral/v1", "BASE_URL", "API_KEY"),
    "AWS": ("", "ENDPOINT_URL", "ACCESS_KEY_ID SECRET_ACCESS_KEY"),
}
_NAMED_IN_ERRORS = {
    "azure": "AZURE_OPENAI",
    "anthropic": "ANTHROPIC",
    "gemini|google": "GOOGLE GEMINI",
    "groq": "GROQ",
    "mistral": "MISTRAL",
    "bedrock|(?<![a-z])aws": "AWS",
}
# Google and AWS have other services, whose addresses are not a model's.
_MODELS = "|".join(name for name in _PROVIDERS if name not in ("GOOGLE", "AWS"))
_ADDRESS = re.compile(rf"({_MODELS})_(\w*_)?(URL|BASE|HOST|ENDPOINT)", re.IGNORECASE)
_KEY = re.compile(
    rf"(\w*_)?API_?(KEY|TOKEN)|(\w*_)?({_MODELS}|COHERE|DEEPSEEK|OPENROUTER|LLM)_"
    r"(\w*_)?(KEY|TOKEN|SECRET)(_?\d+)?",
    re.IGNORECASE,
)
_REMOVED = re.compile(
    r"LANG(SMITH|CHAIN|FUSE)_.*(KEY|TOKEN|URL|HOST|ENDPOINT|TRACING|HANDLER|GATEWAY|OTEL).*"
    r"|OTEL_.*|SENTRY_DSN|.*_PROXY|(LAB_)?(REDIS|DATABASE)_URL|LAB_API_KEY|HF_TOKEN|HUGGING.*_TOKEN"
    # Other ways to sign in, which a client would prefer to the dummy key, and other services.
    rf"|({_MODELS})_(AD_TOKEN|AUTH_TOKEN|CUSTOM_HEADERS|PROFILE)"
    r"|GOOGLE_(APPLICATION_CREDENTIALS|GENAI_USE_.*)"
    r"|AWS_(.*(TOKEN|PROFILE|CREDENTIALS|ACCESS_KEY).*|ROLE_ARN|ENDPOINT_URL(_BEDROCK.*)?)",
    re.IGNORECASE,
)
_OFFLINE = {
    "ANONYMIZED_TELEMETRY": "False",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYTHON_DOTENV_DISABLED": "1",
    # Also overrides the system-wide proxy of macOS and Windows.
    "NO_PROXY": "*",
    "no_proxy": "*",
}
# Clients refuse to start without these. The user's own values are harmless.
_DEFAULTS = {"AWS_DEFAULT_REGION": "us-east-1", "OPENAI_API_VERSION": "2024-10-21"}


def offline_environment() -> dict[str, str]:
    """This process's environment, with dummy keys, and no address of a model or a store."""
    kept = {
        name: DUMMY_KEY if value and _KEY.fullmatch(name) else value
        for name, value in os.environ.items()
        if not _REMOVED.fullmatch(name) and not _ADDRESS.fullmatch(name)
    }
    return kept | _OFFLINE


def _model_settings(model_url: str) -> dict[str, str]:
    """Each provider's variables, and the user's own names for them, such as OLLAMA_URL."""
    root, settings = model_url.removesuffix("/v1"), dict[str, str]()
    for provider, (path, addresses, keys) in _PROVIDERS.items():
        settings |= {f"{provider}_{end}": root + path for end in addresses.split()}
        settings |= {f"{provider}_{end}": DUMMY_KEY for end in keys.split()}
    for found in filter(None, map(_ADDRESS.fullmatch, os.environ)):
        settings[found[0]] = root + _PROVIDERS[found[1].upper()][0]
    return settings


def dummy_key_advice(error: str) -> Iterator[str]:
    """An app may turn on each provider whose key is set, and then miss a setting or a package."""
    for provider, prefixes in _NAMED_IN_ERRORS.items():
        if re.search(provider, error, re.IGNORECASE):
            keys = [f"{p}_{end}" for p in prefixes.split() for end in _PROVIDERS[p][2].split()]
            yield (
                f"The checker gives it a dummy {' and '.join(keys)}. If that has turned on a "
                f"provider which it does not use, give {' '.join(f'--env {k}=' for k in keys)}"
            )


def bot_environment(model_url: str, redis_url: str, database_url: str) -> dict[str, str]:
    stores = {"REDIS_URL": redis_url, "DATABASE_URL": database_url}
    return _DEFAULTS | offline_environment() | _model_settings(model_url) | stores
