"""Amnesia Lab. The names in `__all__` are the whole public surface; submodules are internal."""

from __future__ import annotations

from importlib import import_module
from typing import Any

__version__ = "2.0.0"

# Imported on first use: the command line and a bot's worker must not pay for Jupyter.
_HOMES = {
    "LabError": "amnesia_check.errors",
    "audit": "amnesia_check.audit.run",
    "diagnose": "amnesia_check.checks.run",
    "explore": "labsupport.notebook.widgets.explore",
    "grade": "labsupport.notebook.widgets.exercise",
    "hints": "labsupport.notebook.widgets.quiz",
    "inspector": "labsupport.notebook.widgets.inspector",
    "memory_tests": "amnesia_check.checks.pytest_helper",
    "paths": "labsupport.notebook.widgets.progress",
    "predict": "labsupport.notebook.widgets.quiz",
    "progress": "labsupport.notebook.widgets.progress",
    "race": "labsupport.notebook.widgets.race",
    "setup": "labsupport.notebook.setup",
    "snippet": "labsupport.notebook.widgets.snippet",
    "table": "amnesia_check.markup",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"labsupport has no {name!r}. It has: {', '.join(__all__)}.")
    from labsupport.content import explaining_light_install

    with explaining_light_install(f"labsupport.{name}"):
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
