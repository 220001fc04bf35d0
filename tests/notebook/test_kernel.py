"""The first cell and the %%bot magic, in a real kernel."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from jupyter_client.manager import start_new_kernel

SETUP = "import labsupport as lab\nmodel = lab.setup()"
SMALL_BOT = "%%bot small\n" + (Path(__file__).parents[1] / "small_bot.py").read_text("utf-8")
TALK = "with small.run() as chat:\n    chat.say('My order number is 4417.')"
SHELL = {"OPENAI_API_KEY": "mine", "LANGSMITH_API_KEY": "mine", "HTTP_PROXY": "mine"}


@pytest.fixture
def kernel():
    manager, client = start_new_kernel(startup_timeout=180, env=os.environ | SHELL)

    def interrupt_if_asked(message):
        if "interrupt me" in message["content"].get("text", ""):
            manager.interrupt_kernel()

    def run(code):
        """The error that the cell shows, if any."""
        reply = client.execute_interactive(code, timeout=180, output_hook=interrupt_if_asked)
        return "\n".join(reply["content"].get("traceback", ()))

    assert run(SETUP) == ""
    yield run, psutil.Process(manager.provisioner.pid)
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_mistakes_in_a_bot_cell_name_its_line_and_the_next_run_works(kernel):
    run, _ = kernel
    assert run("import os\nassert 'mine' not in os.environ.values()") == ""
    assert "takes one Python name" in run("%%bot\npass")
    assert "small.py, line 3: def chat(:" in run("%%bot small\nx = 1\ndef chat(:")
    assert "small.py, line 2: return" in run("%%bot small\nreturn")
    assert run("%%bot small\nx = 1\ny = x / 0") == ""
    assert run(TALK).endswith("small.py, line 3: y = x / 0")
    assert run(SMALL_BOT) == run(TALK) == ""


def test_an_interrupted_cell_leaves_no_bot_spinning(kernel):
    run, process = kernel
    assert run(SMALL_BOT) == ""
    spin = "\n    print('interrupt me', flush=True)\n    chat.say('spin')"
    assert "KeyboardInterrupt" in run(TALK + spin)
    assert len(process.children(recursive=True)) == 1  # the spare
    assert run(TALK) == ""


def test_cells_run_twice_add_no_process_and_a_killed_kernel_leaves_none(kernel):
    run, process = kernel
    counts = []
    for _ in range(2):
        for cell in (SETUP, SMALL_BOT, TALK, "lab.inspector(small).say('Hello.')"):
            assert run(cell) == ""
        counts.append(len(process.children(recursive=True)))
    assert counts == [2, 2]  # the inspector's bot, and one spare
    children = process.children(recursive=True)
    process.kill()
    _, alive = psutil.wait_procs(children, timeout=30)
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []


def test_the_next_kernel_clears_a_killed_kernels_folder_and_no_living_ones(kernel, tmp_path):
    run, process = kernel
    note = tmp_path / "bot's file"
    assert run(SMALL_BOT) == ""
    assert run(f"with open({str(note)!r}, 'w') as note: note.write(str(small.file))") == ""
    folder, another_kernel = Path(note.read_text()).parent, [sys.executable, "-c", SETUP]
    subprocess.run(another_kernel, check=True)
    assert (folder / "small.py").exists()
    process.kill()
    process.wait(60)
    subprocess.run(another_kernel, check=True)
    assert not folder.exists()
