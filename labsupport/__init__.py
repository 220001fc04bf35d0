"""Amnesia Lab. The names in `__all__` are the whole public surface; submodules are internal."""

from __future__ import annotations

from importlib import import_module
from typing import Any

__version__ = "1.0.0"

# Imported on first use: the command line and a bot's worker must not pay for Jupyter.
_HOMES = {
    "LabError": "errors",
    "audit": "postmortem.run",
    "diagnose": "checks.run",
    "explore": "notebook.widgets.explore",
    "grade": "notebook.widgets.exercise",
    "hints": "notebook.widgets.quiz",
    "inspector": "notebook.widgets.inspector",
    "memory_tests": "checks.pytest_helper",
    "predict": "notebook.widgets.quiz",
    "progress": "notebook.widgets.exercise",
    "race": "notebook.widgets.race",
    "setup": "notebook.setup",
    "snippet": "notebook.widgets.snippet",
    "table": "markup",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"labsupport has no {name!r}. It has: {', '.join(__all__)}.")
    from labsupport.content import explaining_light_install

    with explaining_light_install(f"labsupport.{name}"):
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
