"""Real JupyterLab in Chromium, on a copy of the lab."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil
import pytest

PATIENCE = 180_000  # milliseconds, for a machine that is busy with the other tests
OPENS_A_WIDGET = re.compile(r"lab\.(inspector|race|explore|predict|hints|snippet)\(")
KERNEL_IS_READY = """path => {
    const panel = window.jupyterapp?.shell.currentWidget, session = panel?.sessionContext;
    return session?.isReady && panel.context.path === path
        && panel.context.isReady && panel.isRevealed
        && session.kernelDisplayStatus === "idle" && !document.getElementById("jupyterlab-splash");
}"""
CLOSE_NOTEBOOK = """async () => {
    for (const panel of [...jupyterapp.shell.widgets("main")].filter(each => each.sessionContext)) {
        await panel.sessionContext.shutdown();
        panel.dispose();
    }
}"""
# Playwright puts no time limit on a script.
RUN_COMMAND = """([name, args, patience]) => new Promise((resolve, reject) => {
    jupyterapp.commands.execute(name, args).then(() => resolve(), reject);
    setTimeout(() => reject(new Error(`${name} did not end`)), patience);
})"""
SETTINGS = {
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false"},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
}


@pytest.fixture(scope="package")
def chromium():
    """It ends with this package: Playwright's event loop would get in the way of other tests'."""
    sync_api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    names = [os.environ.get("CHROMIUM", ""), "chromium-headless-shell"]  # that build is faster
    names += ["chromium", "chromium-browser", "google-chrome"]
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        pytest.skip("no Chromium on the PATH or in CHROMIUM")
    sync_api.expect.set_options(timeout=PATIENCE)
    with sync_api.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture(scope="package")
def jupyterlab(chromium, tmp_path_factory):
    """The lab folder that is served, and the server's address and token."""
    folder, home = tmp_path_factory.mktemp("lab"), tmp_path_factory.mktemp("jupyter")
    for name, settings in SETTINGS.items():
        file = home / "settings" / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(home / name) for name in places}
    environment["JUPYTERLAB_SETTINGS_DIR"] = str(home / "settings")
    command = [sys.executable, "-m", "labsupport", "start", str(folder), "--no-browser"]
    command += ["--LabApp.expose_app_in_browser=True"]
    server = subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    try:
        log = []
        for line in server.stdout:
            log.append(line)
            if found := re.search(r"(http://127\.0\.0\.1:[1-9]\d*)/\S*token=(\w+)", line):
                break
        else:
            pytest.fail("JupyterLab did not start:\n" + "".join(log))
        threading.Thread(target=server.stdout.read, daemon=True).start()
        yield folder, *found.groups()
    finally:
        with suppress(psutil.Error):
            for child in psutil.Process(server.pid).children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()
        server.kill()
        server.wait()


@pytest.fixture(scope="package")
def window(chromium, jupyterlab):
    context = chromium.new_context(
        viewport={"width": 1280, "height": 1000},
        permissions=["clipboard-read", "clipboard-write"],
        extra_http_headers={"Authorization": f"token {jupyterlab[2]}"},
    )
    context.set_default_timeout(PATIENCE)
    with context:
        yield context


@pytest.fixture
def open_lesson(window, jupyterlab, request):
    """open_lesson("01") runs a lesson's first cell, bots, widgets and cells tagged `needed`.

    JupyterLab is slow to load, so a lesson opens in the page that the last test left, if it passed.
    A test that reloads its page asks for a new one, whose address names the lesson.
    """
    folder, url, token = jupyterlab
    requested, lessons, failures = [], [], request.session.testsfailed

    def note(sent):
        requested.append(sent.url)

    def open_one(name, whole=False, run=True, new_page=False):
        found = (folder / "notebooks").glob(f"**/{Path(name).name}*.ipynb")
        [file] = (each for each in found if each.parent.name != ".ipynb_checkpoints")
        played = file if whole else _only_what_widgets_need(file)
        if new_page:
            _close_pages(window)
        [page] = window.pages or [window.new_page()]
        lesson = Lesson(page, url, token, folder, played)
        lessons.append((file, lesson))
        if run:
            lesson.run_all()
        return lesson

    window.on("request", note)
    yield open_one
    try:
        for file, lesson in lessons:
            assert lesson.page.locator("[data-mime-type$='.stderr']").all_inner_texts() == []
            if shots := os.environ.get("LESSON_SHOTS"):
                lesson.photograph(Path(shots, f"{file.stem}-live"))
                with window.new_page() as page:
                    Lesson(page, url, token, folder, file).photograph(Path(shots, file.stem))
        assert [to for to in requested if to.startswith("http") and not to.startswith(url)] == []
    finally:
        window.remove_listener("request", note)
        if len(window.pages) == 1 and request.session.testsfailed == failures:
            window.pages[0].evaluate(CLOSE_NOTEBOOK)
        else:
            _close_pages(window)
        for kernel in window.request.get(f"{url}/api/sessions").json():
            window.request.delete(f"{url}/api/sessions/{kernel['id']}")


def _close_pages(window):
    for page in window.pages:
        page.close()


def _only_what_widgets_need(file):
    notebook = nbformat.read(file, as_version=4)
    first, *rest = (cell for cell in notebook.cells if cell.cell_type == "code")
    notebook.cells = [first] + [
        cell
        for cell in rest
        if cell.source.startswith("%%bot")
        or OPENS_A_WIDGET.search(cell.source)
        or "needed" in cell.metadata.get("tags", ())
    ]
    played = file.with_name(f"played_{file.name}")
    nbformat.write(notebook, played)
    return played


class Lesson:
    def __init__(self, page, url, token, folder, file):
        self.page = page
        path = file.relative_to(folder).as_posix()
        if page.url.startswith(url):
            self.command("docmanager:open", path=path)
        else:
            page.goto(f"{url}/lab/workspaces/{file.stem}/tree/{path}?reset&token={token}")
        page.wait_for_function(KERNEL_IS_READY, arg=path)
        page.evaluate("jupyterapp.shell.collapseLeft()")

    def command(self, name, **arguments):
        self.page.evaluate(RUN_COMMAND, [name, arguments, 2 * PATIENCE])

    def run_all(self):
        self.command("notebook:run-all-cells")

    def run(self, index, source=None):
        """Run one cell, after typing `source` over it if that is given. Returns its output."""
        cell = self.page.locator(".jp-Cell").nth(index)
        cell.locator(".cm-content").click()
        if source:
            self.page.keyboard.press("ControlOrMeta+a")
            self.page.keyboard.insert_text(source)
        self.command("notebook:run-cell")
        return self.output(index)

    def output(self, index):
        return Widget(self.page.locator(".jp-Cell").nth(index).locator(".jp-OutputArea").first)

    def widget(self, call, index=0):
        """The widget of the `index`th cell that has `lab.<call>(`: "inspector", "race", ..."""
        editor = self.page.locator(".jp-InputArea-editor", has_text=f"lab.{call}(")
        cell = self.page.locator(".jp-CodeCell", has=editor).nth(index)
        return Widget(cell.locator(".jp-OutputArea").first)

    def inspector(self, index=0):
        return self.widget("inspector", index)

    def photograph(self, stem):
        stem.parent.mkdir(parents=True, exist_ok=True)
        self.page.set_viewport_size({"width": 1280, "height": 2000})
        scroller = self.page.locator(".jp-WindowedPanel-outer:visible").first
        for theme in ("Dark", "Light"):
            self.command("apputils:change-theme", theme=f"JupyterLab {theme}")
            self.page.locator(f"body[data-jp-theme-name='JupyterLab {theme}']").wait_for(
                state="attached"
            )
            self.page.locator("#jupyterlab-splash").wait_for(state="detached")
            for number, top in enumerate(range(0, scroller.evaluate("e => e.scrollHeight"), 1850)):
                scroller.evaluate("(e, top) => e.scrollTop = top", top)
                self.page.screenshot(path=f"{stem}-{theme.lower()}-{number}.png")


class Widget:
    def __init__(self, box):
        self.box = box

    def say(self, text):
        self.type("Message", text)

    def type(self, label, text):
        self.box.get_by_label(label, exact=True).fill(text)
        self.box.get_by_label(label, exact=True).press("Enter")

    def press(self, label):
        self.box.get_by_role("button", name=label).first.click()

    def choose(self, label, option):
        self.box.get_by_label(label, exact=True).select_option(label=str(option))

    def tick(self, label):
        self.box.get_by_label(label, exact=True).click()

    def slide(self, label, value):
        readout = self.box.locator(".widget-slider", has_text=label).locator(".widget-readout")
        readout.fill(str(value))
        readout.press("Enter")

    def expect(self, text):
        """Wait until the widget shows this text, or a match of this pattern."""
        from playwright.sync_api import expect

        expect(self.box).to_contain_text(text)

    def expect_no(self, text):
        from playwright.sync_api import expect

        expect(self.box).not_to_contain_text(text)
