"""Pictures that a lesson can ask for with `view=`. Each is drawn above a session's panes."""

from collections.abc import Callable

from amnesia_check.engine.transcript import Transcript
from amnesia_check.errors import LabError
from amnesia_check.markup import Page
from amnesia_check.panes import agents_view, summary_view

VIEWS: dict[str, Callable[[Transcript, str], Page]] = {
    "summary": summary_view.draw,
    "agents": agents_view.draw,
}


def check_view(name: str | None) -> None:
    if name is not None and name not in VIEWS:
        raise LabError(f"There is no view {name!r}. The views: {', '.join(VIEWS)}.")
