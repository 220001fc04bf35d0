"""Hide the notices about the legacy classes, which the lessons use on purpose."""

from __future__ import annotations

import warnings
from typing import Any

_show_warning = warnings.showwarning


def _show_unless_legacy_notice(message: Any, category: type, *args: Any, **kwargs: Any) -> None:
    is_sunset_notice = "langchain-community" in str(message) and "sunset" in str(message)
    if category.__name__ != "LangChainDeprecationWarning" and not is_sunset_notice:
        _show_warning(message, category, *args, **kwargs)


def hide_legacy_notices() -> None:
    # A filter would not do: importing LangChain puts its own filters in front of ours.
    warnings.showwarning = _show_unless_legacy_notice
