"""The chat model of the snippets, from any provider that LangChain knows.

    from chat_model import chat_model

    print(chat_model().invoke("Hello").text)

CHAT_MODEL names a provider and one of its models, as in `anthropic:claude-sonnet-4-5`. Install
that provider's package too. Without CHAT_MODEL the provider is OpenAI, and OPENAI_MODEL can name
the model.

Needs: pip install langchain langchain-openai
"""

import os
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel

DEFAULT_MODEL = "openai:gpt-5.4-mini"


def chat_model(**settings: Any) -> BaseChatModel:
    """The model that the environment names. The settings go to its client."""
    openai = os.environ.get("OPENAI_MODEL")
    name = os.environ.get("CHAT_MODEL") or (f"openai:{openai}" if openai else DEFAULT_MODEL)
    # A turn holds its session while it waits, and a client's own limit can be ten minutes.
    return init_chat_model(name, **{"timeout": 30, **settings})
