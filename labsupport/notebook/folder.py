"""Find the learner's copy of the lab."""

from pathlib import Path

from labsupport import content


def lab_folder() -> Path:
    """The lab around this notebook. One that is outside any lab can borrow the checkout's."""
    if content.is_checkout(content.SOURCE):
        return content.find_lab() or content.SOURCE
    return content.require_lab()
