"""Open a lab in JupyterLab: on loopback, offline, and with this environment's kernel."""

import os
import socket
import sqlite3
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_core.paths import jupyter_data_dir
from jupyter_server import serverapp
from jupyterlab.labapp import LabApp
from nbformat import reader, sign

from amnesia_check.errors import LabError
from labsupport import content
from labsupport.commands import lab_copy
from labsupport.commands.released_files import originals_for
from labsupport.notebook import cell_advice

FIRST_LESSON = "notebooks/00_start_here.ipynb"


class LabKernels(KernelSpecManager):
    """Advice on a cell that is run too early has to be there before the first cell has run."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        spec = super().get_kernel_spec(kernel_name)
        if kernel_name == "python3":
            spec.argv = [*spec.argv, f"--ext={cell_advice.__name__}"]
        return spec


def open_lab(lab: Path, extra: list[str]) -> int:
    """Serve until the user stops JupyterLab. `extra` overrides the lab's own options."""
    # This environment's python3 kernel, and its commands in a terminal, come before the user's.
    for name, first in [
        ("JUPYTER_PATH", str(Path(sys.prefix, "share", "jupyter"))),
        ("PATH", sysconfig.get_path("scripts")),
    ]:
        os.environ[name] = os.pathsep.join(filter(None, [first, os.environ.get(name)]))
    trust_originals(lab)
    LabApp.launch_instance(options(lab, extra))
    return 0


def options(lab: Path, extra: list[str]) -> list[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ours = {
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": port,
        "ServerApp.root_dir": lab,
        "ServerApp.allow_root": True,  # containers have no other user
        "ServerApp.kernel_spec_manager_class": "labsupport.commands.jupyter.LabKernels",
        "TerminalsExtensionApp.terminal_manager_class": f"{__package__}.terminals.LabTerminals",
        "LabApp.default_url": f"/lab/tree/{FIRST_LESSON}",
        "LabApp.app_settings_dir": Path(__file__).with_name("settings"),
        "LabApp.workspaces_dir": lab / ".workspaces",
        "LabApp.news_url": "",
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
        "LanguageServerManager.autodetect": False,
    }
    # Jupyter refuses an option that is given twice.
    aliases = serverapp.aliases | LabApp.aliases
    given = [option.lstrip("-").partition("=")[0] for option in extra]
    theirs = {aliases.get(name, name) for name in given}
    return [f"--{name}={value}" for name, value in ours.items() if name not in theirs] + extra


def refuse_parted_values(extra: list[str]) -> None:
    """In `labsupport start --ip ::1`, the value would be taken for the folder."""
    flags = serverapp.flags | LabApp.flags
    for option in extra:
        if not option.startswith("-"):
            raise LabError(f"labsupport start takes one folder, and {option!r} is a second.")
        if "=" not in option and option.lstrip("-") not in flags:
            raise LabError(f"JupyterLab has no flag {option}. With a value, write {option}=VALUE.")


def trust_originals(lab: Path) -> None:
    """JupyterLab strips the styles from the saved outputs of a notebook that is not signed.

    A signature covers content, so signing an original covers just its unedited copies.
    """
    # Untrusted notebooks only look plainer, which is no reason not to start.
    with suppress(OSError, ValueError, sqlite3.Error):
        Path(jupyter_data_dir()).mkdir(mode=0o700, parents=True, exist_ok=True)
        with sign.NotebookNotary(data_dir=jupyter_data_dir()) as notary:
            for name, data in originals_for(lab).items():
                if name.endswith(".ipynb"):
                    notary.sign(reader.reads(data.decode("utf-8")))


def open_clone(clone: Path, args: list[str]) -> int:
    """What start.py runs. All arguments but --originals go on to JupyterLab."""
    lab = clone if "--originals" in args else clone / content.DEFAULT_FOLDER
    try:
        for note in lab_copy.prepare(lab):
            print(note, flush=True)
    except (LabError, OSError) as error:
        sys.exit(f"Cannot copy the lab to {lab}: {error}")
    return open_lab(lab, [arg for arg in args if arg != "--originals"])


if __name__ == "__main__":
    sys.exit(open_clone(Path.cwd(), sys.argv[1:]))
