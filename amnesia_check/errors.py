"""The one error that the lab shows to people."""

from __future__ import annotations


class LabError(Exception):
    """Something went wrong, and the message says all that there is to know."""

    def _render_traceback_(self) -> list[str]:
        # IPython prints these lines in place of a traceback through the lab's own code.
        return str(self).splitlines()
