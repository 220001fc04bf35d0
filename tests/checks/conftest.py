import shutil
import textwrap
from pathlib import Path

import pytest


@pytest.fixture
def write_bot(tmp_path):
    """Writes a bot that can use everything in kit.py, and returns its path."""
    folder = tmp_path / "project"
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("kit.py"), folder)

    def write(source, name="bot.py"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"from kit import *\n{textwrap.dedent(source)}", "utf-8")
        return folder / name

    return write
