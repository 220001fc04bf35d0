"""What a URL lets a guarded bot reach, and what to say when the guard has stopped one."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlsplit

from amnesia_check.bots.worker.drivers import ANY_POSTGRES, postgres_addresses

_USUAL_PORTS = {"http": 80, "https": 443, "redis": 6379, "rediss": 6379, "mysql": 3306}
_MODEL_HOST = re.compile(
    r"(.*\.)?(openai\.com|(openai|cognitiveservices|ai|inference)\.azure\.com|anthropic\.com"
    r"|(generativelanguage|([\w-]+-)?aiplatform)\.googleapis\.com|groq\.com|mistral\.ai|ollama\.com"
    r"|bedrock[\w.-]*\.(amazonaws\.com|api\.aws)|openrouter\.ai|deepseek\.com|x\.ai|cohere\.(ai|com)"
    r"|together\.(ai|xyz)|fireworks\.ai|perplexity\.ai|cerebras\.ai|api\.nvidia\.com"
    r"|router\.huggingface\.co|dashscope[\w-]*\.aliyuncs\.com)\.?(:\d+)?"
    r"|.*:11434",  # Ollama, on any machine
    re.IGNORECASE,
)
_NO_POSTGRES = "The bot needs PostgreSQL"
# Besides the guard's words: pydantic's for a PostgresDsn, and SQLAlchemy's for a column's type.
_WANTS_POSTGRES = re.compile(rf"{_NO_POSTGRES}|scheme should be 'postgres|SQLiteTypeCompiler")


def wants_postgres(error: str) -> bool:
    """Whether a bot failed because its DATABASE_URL is not PostgreSQL's."""
    return bool(_WANTS_POSTGRES.search(error))


def addresses_in(setting: str) -> list[tuple[str, int]]:
    """The hosts and ports in a URL or a HOST:PORT. A file is its path, and port 0."""
    if os.path.isabs(file := re.sub(r"^sqlite[\w+]*:///(?:file:)?([^?]*).*", r"\1", setting)):
        return [(unquote(file), 0)]
    with suppress(ValueError):
        url = urlsplit(setting if "://" in setting else f"//{setting}")
        scheme = url.scheme.partition("+")[0]
        if scheme in ("postgres", "postgresql"):
            places = [urlsplit(f"//{each}") for each in url.netloc.rpartition("@")[2].split(",")]
            given = {
                "host": ",".join(unquote(place.hostname or "") for place in places) or None,
                "port": ",".join(str(place.port or "") for place in places) or None,
            }
            return postgres_addresses(given | dict(parse_qsl(url.query)))
        if url.hostname and (port := url.port or _USUAL_PORTS.get(scheme)):
            return [(url.hostname, port)]
        if scheme == "unix":
            return [(url.path, 0)]
    return []


@dataclass(frozen=True)
class Refusal:
    address: str
    by_model_client: bool = False

    def message(self, in_lesson: bool = False) -> str:
        """A lesson's bot has no command line, so its advice names no option."""
        if self.address == ANY_POSTGRES:
            cure = "Set LAB_STORES=real" if in_lesson else "Give a test server as --database-url"
            return f"{_NO_POSTGRES}, and the scratch database is SQLite. {cure}."
        run = "a lesson's bot" if in_lesson else "a diagnosis"
        refused = f"The bot tried to reach {self.address}, and was refused: {run} must not"
        if self.by_model_client or _MODEL_HOST.fullmatch(self.address):
            return (
                f"{refused} call a model but the lab's, which records the prompts. Take the "
                "address out of the code, so that the client reads it from the environment. For a "
                "provider that the lab does not play, use ChatOpenAI() with no address."
            )
        if in_lesson:
            return (
                f"{refused} touch production. Have it read REDIS_URL or DATABASE_URL. To let it "
                "reach a test server, give that URL as a setting: bot.run(NAME=URL)."
            )
        return (
            f"{refused} touch production. Have it read REDIS_URL or DATABASE_URL, or give its own "
            f"setting a scratch store: --env '{self._setting()}={{database_url}}', or "
            f"{{redis_url}}. If this is a test server, and no model, opt in with "
            f"--allow {self.address}."
        )

    def _setting(self) -> str:
        """The name of a variable that holds the address. Its value may hold a password."""
        for name, value in sorted(os.environ.items()):
            held = [f"{host}:{port}" for host, port in addresses_in(value)]
            if self.address in [*held, *(each.replace("localhost", "127.0.0.1") for each in held)]:
                return name
        return "NAME"
