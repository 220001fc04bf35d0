"""Say when the installed libraries are not the releases that the lessons are tested on."""

import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = "amnesia-lab"
_SHOWN = 6


def warning(pins: Path) -> str:
    installed = _libraries_in_use()
    lines = (line.partition("#")[0].strip() for line in pins.read_text("utf-8").splitlines())
    differences = [
        f"  {pin.name} {version}, tested on {str(pin.specifier).lstrip('=')}"
        for pin in map(Requirement, filter(None, lines))
        if (version := installed.get(canonicalize_name(pin.name)))
        and (not pin.marker or pin.marker.evaluate())
        and not pin.specifier.contains(version, prereleases=True)
    ]
    if not differences:
        return ""
    differences.sort(key=lambda line: not line.startswith("  lang"))
    if len(differences) > _SHOWN:
        differences[_SHOWN:] = [f"  and {len(differences) - _SHOWN} more"]
    heading = "These libraries differ from the pins, so a lesson's result may differ too:"
    remedy = f'To match them: "{sys.executable}" -m pip install -c "{pins}" {PROJECT}'
    return "\n".join([heading, *differences, remedy])


def _libraries_in_use() -> dict[str, str]:
    """The version of all that the lab depends on. The user's other packages do not count."""
    versions: dict[str, str] = {}
    waiting = {(PROJECT, "")}
    seen = set()
    while waiting:
        name, extra = waiting.pop()
        seen.add((name, extra))
        try:
            library = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            continue
        versions[canonicalize_name(name)] = library.version
        for needed in map(Requirement, library.requires or ()):
            if not needed.marker or needed.marker.evaluate({"extra": extra}):
                waiting |= {(needed.name, its) for its in ("", *needed.extras)} - seen
    return versions
