"""Pictures that a lesson can ask for with `view=`. Each is drawn above a session's panes."""

from collections.abc import Callable

from labsupport.conversation.transcript import Transcript
from labsupport.errors import LabError
from labsupport.markup import Page
from labsupport.panes import agents_view, summary_view

VIEWS: dict[str, Callable[[Transcript, str], Page]] = {
    "summary": summary_view.draw,
    "agents": agents_view.draw,
}


def check_view(name: str | None) -> None:
    if name is not None and name not in VIEWS:
        raise LabError(f"There is no view {name!r}. The views: {', '.join(VIEWS)}.")
