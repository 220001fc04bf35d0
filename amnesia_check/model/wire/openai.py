"""OpenAI's routes. Azure has the same ones, below /openai/deployments/NAME."""

from amnesia_check.model import embeddings
from amnesia_check.model.prompt import ModelError
from amnesia_check.model.wire.common import Format, Json, worded
from amnesia_check.model.wire.openai_chat import CHAT, TEXT
from amnesia_check.model.wire.openai_responses import RESPONSES


def _model(body: Json) -> Json:
    """The lab answers to any name."""
    return {"id": body["model"], "object": "model", "created": 0, "owned_by": "the-lab"}


def error(problem: ModelError, too_long: str = "Input tokens exceed the configured limit.") -> Json:
    kind = "invalid_request_error" if problem.status < 500 else "server_error"
    said = {"message": worded(problem, too_long), "type": kind, "code": problem.code}
    return {"error": said | {"param": "messages" if problem.is_too_long else None}}


FORMAT = Format(
    "",
    {
        "/chat/completions": CHAT,
        "/completions": TEXT,
        "/responses": RESPONSES,
        "/embeddings": embeddings.respond,
        "/models": lambda body: {"object": "list", "data": [_model(body)]},
        "/models/*": _model,
    },
    error,
)
