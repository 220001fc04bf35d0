"""JupyterLab's terminals, which open in the lab and have its commands on the path."""

import shlex
import sysconfig
from pathlib import Path
from typing import Any

from jupyter_server_terminals.terminalmanager import TerminalManager

_SHELLS = {"bash", "dash", "fish", "ksh", "sh", "zsh"}  # csh takes no command after -l


class LabTerminals(TerminalManager):
    def new_terminal(self, **options: Any) -> Any:
        shell, *flags = list(self.shell_command)
        options["cwd"] = self._in_the_lab(Path(options.get("cwd") or Path.cwd()))
        # A login shell may set PATH anew, as Debian's does. So add to it after the login.
        if Path(shell).name in _SHELLS and flags in (["-l"], ["--login"]):
            scripts = sysconfig.get_path("scripts")
            after = shlex.join(["/bin/sh", "-c", 'PATH="$1:$PATH" exec "$0"', shell, scripts])
            options["shell_command"] = [shell, "-l", "-c", f"exec {after}"]
        return super().new_terminal(**options)

    def _in_the_lab(self, asked: Path) -> str:
        """Jupyter looks for a terminal's folder first where the server was started."""
        lab = Path(self.extra_env["JUPYTER_SERVER_ROOT"]).expanduser().resolve()
        if asked.is_relative_to(lab) or not asked.is_relative_to(Path.cwd()):
            return str(asked)
        meant = lab / asked.relative_to(Path.cwd())
        return str(meant if meant.is_dir() else asked)
