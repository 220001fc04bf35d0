import subprocess
import sys

from amnesia_check.checks.table import processes_needed
from checks.sample_bots import SHORT_TURNS
from labsupport import diagnose

RAISES = """
def chat(s, text):
    if memory[s]:
        raise OSError(f"<b>{s} {text} {object()} {os.getcwd()} {os.environ['REDIS_URL']}")
    return answer(memory[s], text)
"""


def test_a_report_reads_the_same_on_every_run_and_a_bots_text_stays_text(write_bot):
    first, second = (diagnose(write_bot(RAISES), only=["recall"]) for _ in range(2))
    assert "OSError: <b>" in repr(first)
    assert first == second
    assert "OSError: &lt;b&gt;" in first._repr_html_()


def test_a_run_takes_the_processes_that_it_announces(write_bot, tmp_path):
    log = tmp_path / "started"
    bot = write_bot(f"""
        with open({str(log)!r}, "a") as log:
            log.write(".")
        def chat(s, text):
            reply = ask([*load(s), user(text)])
            append(s, user(text), ai(reply))
            return reply
        """)
    for only, count in [(["recall", "isolation"], 1), (["concurrency"], 2), (SHORT_TURNS, 3)]:
        log.write_text("", "utf-8")
        assert diagnose(bot, only=only).passed
        assert len(log.read_text("utf-8")) == processes_needed(only) == count


def test_three_lines_give_a_team_one_test_a_check(write_bot):
    folder = write_bot("def chat(s, text): return answer(memory[s], text)").parent
    (folder / "test_bot.py").write_text(
        "from labsupport import memory_tests\n"
        "test_memory = memory_tests('bot.py', only=['recall', 'restart'])\n"
        "test_gone = memory_tests('gone.py', only=['recall'])\n",
        "utf-8",
    )
    command = [sys.executable, "-m", "pytest", "-v", "--disable-plugin-autoload"]
    output = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8").stdout
    assert "test_memory[recall] PASSED" in output and "test_memory[restart] FAILED" in output
    assert "The process was killed" in output and "Lesson: 02_lost_on_restart" in output
    assert "No verdict. No such file: gone.py" in output
