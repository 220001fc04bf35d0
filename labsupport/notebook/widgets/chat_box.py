"""A text box that sends on Enter or on a click, and never merely because it lost the focus."""

import threading
from collections.abc import Callable
from typing import Any

import ipywidgets as w

from labsupport.notebook.widgets.parts import button

# The browser may report an Enter or a click before the text, and reports no text that is unchanged.
# Sending each keystroke is no cure: while the kernel is busy, those arrive late too.
TEXT_FOLLOWS_WITHIN = 0.5


class ChatBox(w.HBox):
    def __init__(self, send: Callable[[str], None]) -> None:
        self.text = w.Text(
            description="Message",
            placeholder="Type as the customer, then press Enter",
            continuous_update=False,
            style={"description_width": "initial"},
            layout={"flex": "1 1 auto", "width": "auto"},
        )
        super().__init__([self.text, button("Send", self._await_text, primary=True)])
        self._send_text = send
        self._entered: threading.Timer | None = None
        self.text.on_msg(self._on_enter)
        self.text.observe(self._on_text, "value")

    def _on_enter(self, _widget: w.Widget, content: dict[str, Any], _buffers: Any) -> None:
        if content.get("event") == "submit":
            self._await_text()

    def _await_text(self) -> None:
        if not self._entered:
            self._entered = threading.Timer(TEXT_FOLLOWS_WITHIN, self._submit)
            self._entered.start()

    def _on_text(self, change: dict[str, Any]) -> None:
        if self._entered and change["new"]:
            self._submit()

    def _submit(self) -> None:
        if self._entered:
            self._entered.cancel()
        self._entered = None
        text, self.text.value = self.text.value, ""
        self._send_text(text)
