"""Settings for the whole suite, notebooks included."""

import gc

from default_lab import use_default_lab

pytest_plugins = [
    "quick_starts",
    "forking.plugin",
    "quick_run",
    "real_servers",
    "scheduling",
    "rerun",
]

use_default_lab()
# Each worker holds every library, so the usual frequent collections are slow and free little.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()
