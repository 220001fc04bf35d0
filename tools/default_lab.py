"""The lab as its committed outputs and figures were made: no settings, and earning no progress."""

import os

from amnesia_check.environment import LESSON_MODEL


def use_default_lab() -> None:
    for name in [name for name in os.environ if name.startswith("LAB_")]:
        del os.environ[name]
    os.environ["LAB_PROGRESS"] = "off"
    os.environ.update(LESSON_MODEL)
