"""Settings for the whole suite, notebooks included."""

import gc

from default_lab import use_default_lab

pytest_plugins = ["forked_workers", "quick_starts", "real_servers"]

use_default_lab()
# Each worker holds every library, so the usual frequent collections are slow and free little.
gc.set_threshold(50_000)
