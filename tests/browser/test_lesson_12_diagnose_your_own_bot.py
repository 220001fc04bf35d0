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
