"""Lesson 00's table of the three APIs."""

import importlib
import subprocess
import sys

import pytest

USE_ALL_THREE = """
import sys, warnings
if sys.argv[1] == "hidden":
    from amnesia_check.deprecations import hide_legacy_notices
    hide_legacy_notices()
import langchain_community.chat_message_histories
from langchain_classic.memory import ConversationBufferMemory
from langchain_core.runnables import RunnableLambda
from langchain_core.runnables.history import RunnableWithMessageHistory
ConversationBufferMemory()
RunnableWithMessageHistory(RunnableLambda(str), lambda session_id: None)
warnings.warn("some other notice", DeprecationWarning)
"""


@pytest.mark.parametrize("module", ["langchain.memory", "langchain.chains"])
def test_the_old_imports_are_gone(module):
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module(module)


@pytest.mark.parametrize("notices", ["shown", "hidden"])
def test_the_older_apis_warn_and_only_their_notices_are_hidden(notices):
    command = [sys.executable, "-c", USE_ALL_THREE, notices]
    warned = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "some other notice" in warned
    for subject in ("ConversationBufferMemory", "RunnableWithMessageHistory", "sunset"):
        assert (subject in warned) == (notices == "shown")
