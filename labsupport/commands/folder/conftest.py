"""Run the notebooks as their saved outputs were made: on the default lab, earning no progress."""

import os

collect_ignore_glob = ["*.mine*.ipynb", "*.new*.ipynb"]

for name in [name for name in os.environ if name.startswith("LAB_")]:
    del os.environ[name]
os.environ["LAB_PROGRESS"] = "off"
