"""Settings for the whole suite, notebooks included."""

from default_lab import use_default_lab

pytest_plugins = ["real_servers"]

use_default_lab()
