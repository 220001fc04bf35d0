"""Build amnesia-check from the lab's own files. A link to them would not survive Windows."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

HERE = Path(__file__).resolve().parent
LAB = HERE if (HERE / "labsupport").is_dir() else HERE.parents[1]  # a source archive, or a clone


class Version(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["version"] = runpy.run_path(str(LAB / "labsupport/__init__.py"))["__version__"]


class Files(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        inside = "labsupport/_lab/" if self.target_name == "wheel" else ""
        snippets = [file for file in LAB.glob("snippets/*.py") if file.stem.isidentifier()]
        for package in ("amnesia_check", "labsupport"):
            build_data["force_include"][str(LAB / package)] = package
        for file in [LAB / "LICENSE", *snippets]:
            build_data["force_include"][str(file)] = inside + file.relative_to(LAB).as_posix()
