"""`labsupport copy`: write a snippet, and all that it imports, into a project as a package."""

import argparse
import os
import re
import sys
import textwrap
from collections.abc import Collection, Iterator
from pathlib import Path

from amnesia_check.errors import LabError
from labsupport import content
from labsupport.commands.as_package import import_root, in_package, is_importable, is_root
from labsupport.snippet_files import Snippet, read_all, with_imports

ENTRY_POINTS = {
    "Start here": "agent service one_turn agent_memory history_bot hybrid_bot test_memory "
    "memory_tracer migrate_histories",
    "The fixes of lessons 01 to 06, one file each": "session_bot redis_bot session_lock "
    "token_budget memory_check graph_bot",
}


def add_command(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "copy",
        help="copy a fix into your project, with all that it imports",
        description="Write the snippet NAME, and every snippet that it imports, to FOLDER as a "
        "package. No file is ever overwritten. Without NAME, list the snippets.",
    )
    parser.set_defaults(run=_run)
    add = parser.add_argument
    add("name", metavar="NAME", nargs="?", help="a snippet, such as agent or agent.py")
    add("folder", metavar="FOLDER", nargs="?", help="the package, such as src/shop/memory")
    add("--keep", action="store_true", help="use the files that you changed, and add the others")


def _run(args: argparse.Namespace, _extra: list[str]) -> int:
    snippets = read_all(content.SOURCE)
    if args.name is None:
        print(_listing(snippets))
        return 0
    wanted = with_imports(args.name, snippets)
    if not args.folder:
        raise LabError(f"Name a folder too: labsupport copy {wanted[0].name} src/shop/memory")
    try:
        folder = Path(os.path.realpath(os.path.expanduser(args.folder)))
        report = _copy(wanted, folder, snippets.keys(), args.keep)
    except OSError as error:
        raise LabError(f"Cannot copy to {args.folder}: {error}. No file was written.") from None
    print(report)
    return 0


def _listing(snippets: dict[str, Snippet]) -> str:
    groups = {title: names.split() for title, names in ENTRY_POINTS.items()}
    groups["Parts"] = sorted(snippets.keys() - " ".join(ENTRY_POINTS.values()).split())
    lines = ["Copy one with: labsupport copy NAME FOLDER"]
    for title, names in groups.items():
        lines.append(f"\n{title}:")
        for name in filter(snippets.__contains__, names):
            summary = snippets[name].docstring.partition("\n")[0]
            lines.append(f"  {name:18} {summary}")
    return "\n".join(lines)


def _copy(wanted: list[Snippet], folder: Path, names: Collection[str], keep: bool) -> str:
    """Returns what the user should be told."""
    root = import_root(folder)
    _refuse_a_bad_folder(folder, root, wanted)
    package = ".".join(folder.relative_to(root).parts)
    files = {folder / f"{snippet.name}.py": snippet for snippet in wanted}
    new = {f: in_package(s, package, names).source for f, s in files.items() if not f.exists()}
    changed = [f.name for f, s in files.items() if f not in new and _is_changed(f, s, names)]
    if changed and not keep:
        raise LabError(
            f"{_shown(folder)} has its own {', '.join(changed)}, so nothing was written. If you "
            "edited an earlier copy, add --keep to go on using it. Otherwise name another folder."
        )
    for each in [folder, *(parent for parent in folder.parents if root in parent.parents)]:
        if not each.exists() or (each == folder and not (each / "__init__.py").exists()):
            new[each / "__init__.py"] = ""
    _write_all_or_none(new)

    written = [os.path.relpath(file, folder) for file in new]
    notes = [f"Wrote to {_shown(folder)}: {', '.join(written)}"]
    if not written:
        notes = [f"{_shown(folder)} already has all that {wanted[0].name}.py needs."]
    notes += [f"Kept your own {name}." for name in changed]
    return "\n".join([*notes, *_first_steps(wanted, root, package, names)])


def _first_steps(
    wanted: list[Snippet], root: Path, package: str, names: Collection[str]
) -> Iterator[str]:
    if packages := dict.fromkeys(name for snippet in wanted for name in snippet.packages):
        # Double quotes are the only ones that every shell reads, that of Windows too.
        quoted = (name if re.fullmatch(r"[\w.-]+", name) else f'"{name}"' for name in packages)
        yield f"\nInstall what it needs:\n\n    pip install {' '.join(quoted)}"
    first = wanted[0]
    call = in_package(first, package, names).call
    if call == first.call:  # A block that never names its file does not run as it stands.
        call = f"from {package} import {first.name}\n\nhelp({first.name})"
    verb = "Set OPENAI_API_KEY, and try" if "langchain-openai" in packages else "Try"
    place = "this folder" if _shown(root) == "." else _shown(root)
    yield f"\n{verb} it from {place}, or wherever `import {package}` works:\n"
    yield textwrap.indent(call, "    ")
    yield f"\nThe docstring of {first.name}.py says more."


def _refuse_a_bad_folder(folder: Path, root: Path, wanted: list[Snippet]) -> None:
    for each in (folder, *folder.parents):
        if each.exists() and not each.is_dir():
            raise LabError(f"{_shown(each)} is a file. Name a folder.")
    if folder == root or is_root(folder) or _is_unmarked_root(folder):
        raise LabError(f"{folder} is not a package. Name a folder in it: {folder / 'memory'}")
    parts = folder.relative_to(root).parts
    for depth, name in enumerate(parts):
        if not is_importable(name):
            raise LabError(
                f"Python cannot import a folder called {name!r}. Use letters, digits and "
                "underscores, with no digit first, and no keyword."
            )
        if (module := root.joinpath(*parts[:depth], f"{name}.py")).exists():
            raise LabError(f"A package {name!r} would hide {_shown(module)}. Choose another name.")
    libraries = {name for snippet in wanted for name in snippet.imports} - {s.name for s in wanted}
    if parts[0] in libraries | sys.stdlib_module_names:
        raise LabError(f"{parts[0]!r} is also the name of a library. Choose another name.")
    for snippet in wanted:
        if (clash := folder / snippet.name).is_dir():
            raise LabError(f"{_shown(clash)} would clash with {snippet.name}.py. Choose another.")


def _is_unmarked_root(folder: Path) -> bool:
    """A small project has no file that marks its root. The user stands in it, among its files."""
    in_a_package = any((each / "__init__.py").is_file() for each in (folder, folder.parent))
    is_around_us = Path.cwd().resolve().is_relative_to(folder)
    return is_around_us and not in_a_package and any(folder.iterdir())


def _is_changed(file: Path, snippet: Snippet, names: Collection[str]) -> bool:
    """Line endings are no change. Nor is the package's name, if imports once began elsewhere."""
    text, parts = file.read_text("utf-8-sig", "replace"), file.parent.parts
    packages = [parts[n:] for n in range(1, len(parts)) if all(map(is_importable, parts[n:]))]
    return all(text != in_package(snippet, ".".join(each), names).source for each in packages)


def _write_all_or_none(files: dict[Path, str]) -> None:
    written = []
    try:
        for file, text in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("xb") as stream:
                written.append(file)
                stream.write(text.encode())
    except BaseException:
        for file in written:  # Half a file would count as changed on the next run.
            file.unlink()
        raise


def _shown(path: Path) -> str:
    here = Path.cwd().resolve()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)
