"""Spares the processes that the tests start two kinds of slow work that nothing uses."""

import os
from pathlib import Path

import pytest

LEFT_OUT = str(Path(__file__).with_name("left_out"))


def pytest_configure():
    if LEFT_OUT not in (path := os.environ.get("PYTHONPATH", "")):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [LEFT_OUT, path]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Each HTTP client parses the system's certificates, and only an install needs them."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("installs"):
            patch.delenv("SSL_CERT_FILE", raising=False)
            patch.setenv("SSL_CERT_DIR", LEFT_OUT)  # which has none
        return (yield)
