"""Run pytest in a worker, which loads this file as it would a bot."""

import sys

import pytest


def chat(folder: str, test: str) -> str:
    """The exit code. The worker's folder is the project's."""
    sys.path.insert(0, folder)
    plugins = ["--disable-plugin-autoload", "-p", "pytest_asyncio.plugin"]
    return str(int(pytest.main([*plugins, "-o", "addopts=", "-qq", "--tb=line", "-rfEs", test])))
