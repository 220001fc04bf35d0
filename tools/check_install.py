"""Install the lab as someone without a checkout does, and run its notebooks from the copy.

python tools/check_install.py wheel [PYTEST OPTIONS]        a wheel built from this checkout
python tools/check_install.py git [PYTEST OPTIONS]          this checkout's HEAD, by git+file://
python tools/check_install.py WHEEL_OR_URL [PYTEST OPTIONS]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]


def requirement(source: str, scratch: Path) -> str:
    if source == "wheel":
        subprocess.run([*UV, "build", "--wheel", "--out-dir", scratch, ROOT], check=True)
        return str(next(scratch.glob("*.whl")))
    if source == "git":
        return f"git+{ROOT.as_uri()}"
    return str(Path(source).resolve()) if Path(source).is_file() else source


def open_and_close(labsupport: Path, scratch: Path) -> None:
    """Run `labsupport start` until JupyterLab serves, which it stops doing once it is idle."""
    options = ["--no-browser", "--ServerApp.shutdown_no_activity_timeout=1"]
    done = subprocess.run(
        [labsupport, "start", "lab", *options], cwd=scratch, capture_output=True, timeout=600
    )
    if done.returncode or b"is running at" not in done.stderr or b"differ" in done.stdout:
        sys.exit((done.stdout + done.stderr).decode(errors="replace"))


def main(source: str, *pytest_options: str) -> int:
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        scripts = scratch / "env" / ("Scripts" if os.name == "nt" else "bin")
        os.environ["JUPYTER_DATA_DIR"] = str(scratch / "jupyter")
        shutil.copy(ROOT / "constraints.txt", scratch)
        subprocess.run([*UV, "venv", "-p", sys.executable, "env"], cwd=scratch, check=True)
        install = [
            *UV,
            "pip",
            "install",
            "--compile-bytecode",
            "-p",
            "env",
            "-c",
            "constraints.txt",
        ]
        subprocess.run([*install, requirement(source, scratch)], cwd=scratch, check=True)
        open_and_close(scripts / "labsupport", scratch)
        return subprocess.call([scripts / "pytest", *pytest_options], cwd=scratch / "lab")


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    sys.exit(main(*sys.argv[1:]))
