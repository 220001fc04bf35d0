"""Change a library once it is imported, without paying for an import that the bot never makes."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any, Callable


def after_import(name: str, change: Callable[[Any], None]) -> None:
    if name in sys.modules:  # a spare imported it ahead
        change(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, change))


class _Watcher:
    """Finds one module through the other finders, and stands in for its loader."""

    def __init__(self, name: str, change: Callable[[Any], None]) -> None:
        self._name, self._change, self._is_looking = name, change, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self._name or self._is_looking:
            return None
        self._is_looking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_looking = False
        if spec and spec.loader:
            self._loader, spec.loader = spec.loader, self
        return spec

    def create_module(self, spec: Any) -> Any:
        return self._loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._change(module)
