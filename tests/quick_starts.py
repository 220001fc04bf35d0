"""Spares the tests' processes slow work that nothing uses, by putting startup/ on their path."""

import os
from pathlib import Path

import pytest

STARTUP = str(Path(__file__).with_name("startup"))


@pytest.hookimpl(tryfirst=True)
def pytest_configure():
    if STARTUP not in (path := os.environ.get("PYTHONPATH", "")):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [STARTUP, path]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Each HTTP client parses the system's certificates, and only an install needs them."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("installs"):
            patch.delenv("SSL_CERT_FILE", raising=False)
            patch.setenv("SSL_CERT_DIR", STARTUP)  # which has none
        return (yield)
