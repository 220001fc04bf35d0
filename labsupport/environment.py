"""The environment that keeps a bot away from the user's real model, stores and tracing."""

import os
import re

_REACHES_OUT = re.compile(
    r"(AZURE_)?OPENAI_.*|LANG(SMITH|CHAIN|FUSE)_.*|OTEL_.*|SENTRY_DSN|.*_PROXY"
    r"|(LAB_)?(REDIS|DATABASE)_URL|LAB_API_KEY",
    re.IGNORECASE,
)
_OFFLINE = {
    "ANONYMIZED_TELEMETRY": "False",
    "DO_NOT_TRACK": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYTHON_DOTENV_DISABLED": "1",
    # Also overrides the system-wide proxy of macOS and Windows.
    "NO_PROXY": "*",
    "no_proxy": "*",
}


def offline_environment() -> dict[str, str]:
    """This process's environment, less every setting that points at a real service."""
    kept = {name: value for name, value in os.environ.items() if not _REACHES_OUT.fullmatch(name)}
    return kept | _OFFLINE


def addresses(model_url: str, redis_url: str, database_url: str) -> dict[str, str]:
    """The usual variables, pointing at the lab's model and stores."""
    return {
        "OPENAI_BASE_URL": model_url,
        "OPENAI_API_BASE": model_url,
        "OPENAI_API_KEY": "the-lab-needs-no-key",
        "REDIS_URL": redis_url,
        "DATABASE_URL": database_url,
    }


def bot_environment(model_url: str, redis_url: str, database_url: str) -> dict[str, str]:
    return offline_environment() | addresses(model_url, redis_url, database_url)
