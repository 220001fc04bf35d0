import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from filelock import FileLock

from amnesia_check import tokens
from amnesia_check.bots import Spares
from amnesia_check.bots.worker import azure
from amnesia_check.environment import bot_environment
from amnesia_check.model import Endpoint
from labsupport.notebook.bot import Bot


@pytest.fixture
def model(monkeypatch, tmp_path):
    """The offline model, with this process's model clients pointing at it."""
    tokens.register()
    azure.hide_openai_address()
    with Endpoint() as endpoint:
        database_url = f"sqlite:///{(tmp_path / 'lab.db').as_posix()}"
        environment = bot_environment(endpoint.url, "", database_url)
        del environment["REDIS_URL"]
        for name in os.environ.keys() - environment.keys():
            monkeypatch.delenv(name)
        for name, value in environment.items():
            if os.environ.get(name) != value:
                monkeypatch.setenv(name, value)
        yield endpoint


@pytest.fixture(scope="session")
def old_python(request):
    """old_python("0.3") is the interpreter of a real install of that LangChain release."""

    def install(release):
        folder = request.config.cache.mkdir(f"langchain-{release}") / "env"
        python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        packages = [f"langchain=={release}.*", f"langchain-community=={release}.*"]
        packages += ["langchain-openai", "langgraph", "redis", "psycopg[binary]", "greenlet"]
        uv = [sys.executable, "-m", "uv", "--quiet"]
        with FileLock(f"{folder}.lock"):
            if not (folder / "complete").exists() or not python.exists():
                # These releases need a NumPy that has no build for Python 3.13. uv finds another.
                base = sys.executable if sys.version_info < (3, 13) else ">=3.9,<3.13"
                make = [*uv, "venv", "--clear", "--no-project", "--no-python-downloads", "-p", base]
                if subprocess.call([*make, folder]):
                    pytest.skip(f"LangChain {release} needs a Python 3.9 to 3.12 on the PATH")
                subprocess.run([*uv, "pip", "install", "-p", python, *packages], check=True)
                (folder / "complete").touch()
        return Path(python)

    return install


@pytest.fixture
def spares():
    with closing(Spares()) as own:
        yield own


@pytest.fixture
def make_bot(tmp_path, spares):
    """make_bot(source) is what a %%bot cell gives."""

    def make(source):
        (tmp_path / "cell.py").write_text(source, encoding="utf-8")
        return Bot(tmp_path / "cell.py", spares)

    return make


@pytest.fixture
def small_bot(make_bot):
    """A bot that starts at once, and has whichever fault its FAULT setting names."""
    return make_bot(Path(__file__).with_name("small_bot.py").read_text(encoding="utf-8"))
