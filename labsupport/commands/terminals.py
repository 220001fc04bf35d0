"""JupyterLab's terminals, with the lab's commands on the path."""

import shlex
import sysconfig
from pathlib import Path
from typing import Any

from jupyter_server_terminals.terminalmanager import TerminalManager

_SHELLS = {"bash", "dash", "fish", "ksh", "sh", "zsh"}  # csh takes no command after -l


class LabTerminals(TerminalManager):
    """A login shell may set PATH anew, as Debian's does. So add to it after the login."""

    def new_terminal(self, **options: Any) -> Any:
        shell, *flags = list(self.shell_command)
        if Path(shell).name in _SHELLS and flags in (["-l"], ["--login"]):
            scripts = sysconfig.get_path("scripts")
            after = shlex.join(["/bin/sh", "-c", 'PATH="$1:$PATH" exec "$0"', shell, scripts])
            options["shell_command"] = [shell, "-l", "-c", f"exec {after}"]
        return super().new_terminal(**options)
