"""The providers' wire formats: a request becomes a Prompt, and a Reply becomes a response."""

import re

from amnesia_check.model.wire import anthropic, bedrock, gemini, groq, mistral, ollama, openai
from amnesia_check.model.wire.common import Format

_OTHERS = [module.FORMAT for module in (bedrock, groq, mistral, ollama, anthropic, gemini)]


def format_of(path: str) -> Format:
    return next((form for form in _OTHERS if re.search(form.claims, path)), openai.FORMAT)
