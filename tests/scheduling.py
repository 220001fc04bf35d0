"""With `--dist loadfile`, one worker gets all browser tests, so that one JupyterLab serves them."""

import pytest

BROWSER = "tests/browser/"


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadFileScheduling

    class BrowserAsOneFile(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return BROWSER if nodeid.startswith(BROWSER) else super()._split_scope(nodeid)

    return BrowserAsOneFile(config, log) if config.getvalue("dist") == "loadfile" else None
