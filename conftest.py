"""Settings for the whole suite, notebooks included."""

import os

pytest_plugins = ["real_servers"]

# A lesson's committed outputs are those of the default lab, and a test run earns no progress.
for name in [name for name in os.environ if name.startswith("LAB_")]:
    del os.environ[name]
os.environ["LAB_PROGRESS"] = "off"
