"""The pins resolve to wheels on other people's laptops, so that nothing has to be compiled."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"][
    "dependencies"
]
# uv's name for each system, and the markers that the lab's own dependencies look at.
LAPTOPS = {
    "Intel Mac": ("x86_64-apple-darwin", "darwin", "x86_64"),
    "Apple silicon": ("aarch64-apple-darwin", "darwin", "arm64"),
    "Windows": ("x86_64-pc-windows-msvc", "win32", "AMD64"),
    "Linux on ARM": ("aarch64-manylinux_2_28", "linux", "aarch64"),
}
MACOS_13 = "Darwin Kernel Version 22.6.0"


def needed(platform, machine, python):
    """uv cannot be told the kernel's version, so the markers are evaluated here."""
    markers = {"sys_platform": platform, "platform_machine": machine, "python_version": python}
    markers["platform_version"] = MACOS_13 if platform == "darwin" else ""
    return [
        line.partition(";")[0]
        for line in DEPENDENCIES
        if not (marker := Requirement(line).marker) or marker.evaluate(markers)
    ]


@pytest.mark.installs
@pytest.mark.parametrize("python", ["3.11", "3.13", "3.14"])
@pytest.mark.parametrize("laptop", LAPTOPS)
def test_every_pin_has_a_wheel(laptop, python):
    target, platform, machine = LAPTOPS[laptop]
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "-c", "constraints.txt"]
    command += ["--only-binary", ":all:", "--python-platform", target, "--python-version", python]
    done = subprocess.run(
        command,
        input="\n".join(needed(platform, machine, python)),
        cwd=ROOT,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "13.0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "\nlanggraph==" in done.stdout
    assert ("\nchromadb==" in done.stdout) == (platform != "darwin" or python != "3.14")


@pytest.mark.parametrize("system", [("win32", "ARM64", "3.12"), ("linux", "x86_64", "3.15")])
def test_only_chroma_is_left_out_where_it_has_no_build(system):
    left_out = set(needed("linux", "x86_64", "3.12")) - set(needed(*system))
    assert {Requirement(line).name for line in left_out} == {"chromadb", "langchain-chroma"}
