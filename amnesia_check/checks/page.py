"""The report as one page to send to a colleague, with the three panes for each failure."""

from html import escape
from pathlib import Path

from amnesia_check.checks.lessons import LESSONS
from amnesia_check.checks.plan import Location
from amnesia_check.checks.report import Report
from amnesia_check.checks.trial import Trial
from amnesia_check.engine.script import TaggedTurn
from amnesia_check.engine.transcript import Look, Transcript, Turn
from amnesia_check.errors import LabError
from amnesia_check.markup import prose

_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em }
h1 { overflow-wrap: anywhere; font-size: 1.6em }
.panes { overflow-x: auto }
.panes > * { min-width: 36em }
</style>"""
_METHOD = (
    "Amnesia Lab's checker played the model. It planted random facts, marked each of its replies "
    "with a random word, and looked for both in the bot's prompts."
)


def require_writable(file: Location) -> None:
    """Before the run, so that a mistyped name costs neither the wait nor a file."""
    path = Path(file)
    if not path.parent.is_dir():
        raise LabError(f"--html: no such folder: {path.parent}")
    if path.exists() and (path.is_dir() or path.suffix.lower() not in (".html", ".htm")):
        raise LabError(f"--html: {path} exists and is no HTML file, so it is left alone.")


def panes(trial: Trial, shown: TaggedTurn) -> str:
    """The session of this turn, up to it. Call it while the bot still runs."""
    from amnesia_check.panes import drawing  # a run with no page starts its bot sooner without it

    events = trial.engine.transcript.events
    at, talk = events.index(shown), [t for t in trial.turns if t.session == shown.session]
    heard = {tag for turn in talk for tag in turn.tags}
    first = min(events.index(turn) for turn in trial.turns if turn in talk or turn.key in heard)
    kept = [
        each
        for each in events[first : at + 1]
        if not isinstance(each, Turn) or each in talk or each.key in heard
    ]
    if talk[-1] is shown:
        look = trial.engine.look(shown.session)
    else:
        look = Look(problem="The conversation went on after this turn, so the store has changed.")
    # The bot's settings and its log are left out, since they may hold a key.
    for turn in talk:
        turn.output = ""
    return drawing.conversation(Transcript({}, kept, {shown.session: look}), [shown.session]).html


def write(report: Report, pictures: dict[str, str], file: Location) -> None:
    failures = [check for check in report.checks if check.status == "fail"]
    parts = [
        _HEAD,
        f"<title>{escape(report.bot)}</title><h1>Does {escape(report.bot)} remember?</h1>",
    ]
    parts += [f"<p>{_METHOD}</p>", report._html(lambda lesson: f"#{lesson}")]
    for check, _, details in report._shown():
        if details and check.name in pictures:
            parts.append(f'<h2>✗ {check.name}</h2><div class="panes">{pictures[check.name]}</div>')
    parts += ["<h2>The lessons</h2>"] * bool(failures)
    for name in dict.fromkeys(check.lesson for check in failures):
        title, gist = LESSONS[name]
        where = f"In the lab, `notebooks/{name}.ipynb` makes this happen, and has the fix to copy."
        parts.append(f'<h3 id="{name}">{name[:2]} · {title}</h3><p>{prose(f"{gist} {where}")}</p>')
    try:
        Path(file).write_text("\n".join(parts) + "\n</html>\n", "utf-8", "replace")
    except OSError as error:
        raise LabError(f"--html: cannot write {file}: {error.strerror}") from None
