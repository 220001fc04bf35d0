from pathlib import Path


def test_a_typed_path_gets_a_report(open_lesson, tmp_path):
    bot = tmp_path / "my bot.py"
    kit = (Path(__file__).parents[1] / "checks" / "kit.py").read_text(encoding="utf-8")
    bot.write_text(f"{kit}\ndef chat(s, text): return answer(memory[s], text)", encoding="utf-8")
    panel = open_lesson("12").widget("explore")

    panel.type("path", "gone.py")
    panel.press("Diagnose")
    panel.expect("No such file: gone.py. Looked in")

    panel.type("path", str(bot))
    panel.press("Diagnose")
    panel.expect("my bot.py:chat: 3 failed, 9 passed, 6 skipped")
    panel.expect("Lesson: 02_lost_on_restart")


def test_settings_reach_the_bot_as_typed_and_a_saved_notebook_has_no_key(
    open_lesson, jupyterlab, tmp_path
):
    from playwright.sync_api import expect

    bot = tmp_path / "bot.py"
    bot.write_text(
        "import os\nnames = 'SHOP', 'OWNER', 'FOLDER', 'CRM_TOKEN'\n"
        "raise ValueError(' | '.join([*map(os.getenv, names), os.environ['CRM_TOKEN'][::-1]]))"
    )
    lesson = open_lesson("12", new_page=True)
    panel = lesson.widget("explore")
    panel.type("path", str(bot))
    panel.type("env", "CRM_TOKEN= sk-12345")
    panel.press("Diagnose")
    panel.expect("Write env as NAME=VALUE")

    typed = r"""SHOP=Ana's OWNER="Ana Lee" FOLDER=C:\shop CRM_TOKEN=sk-12345"""
    panel.box.get_by_label("env", exact=True).fill(typed)  # a click sends it, as Enter does
    panel.press("Diagnose")
    panel.expect(r"Ana's | Ana Lee | C:\shop | *** | 54321-ks")
    lesson.command("docmanager:save")
    [file] = (jupyterlab[0] / "notebooks").glob("played_12*")
    saved = file.read_text("utf-8")
    assert "54321-ks" in saved and "sk-12345" not in saved

    lesson.page.reload()
    expect(panel.box.get_by_label("env", exact=True)).to_have_value(typed)
    lesson.command("notebook:clear-all-cell-outputs")  # the fixture allows no error on show
