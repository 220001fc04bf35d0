"""The one error that the lab shows to people."""

from __future__ import annotations

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """With a bot's escape codes written out, so that a terminal shows them and obeys none."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


class LabError(Exception):
    """Something went wrong, and the message says all that there is to know."""

    def __str__(self) -> str:
        return printable(super().__str__())

    def _render_traceback_(self) -> list[str]:
        # IPython prints these lines in place of a traceback through the lab's own code.
        return str(self).splitlines()
