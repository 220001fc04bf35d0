"""A text box that sends on Enter or on a click, and never merely because it lost the focus."""

from collections.abc import Callable

import anywidget

# The browser takes and clears the text in one step. Were the kernel to clear it, all that is typed
# while the kernel is busy would be glued to the last message, or wiped.
_SCRIPT = """
export default { render({ model, el }) {
    el.innerHTML = `<div class="lab-chat-box" data-lm-suppress-shortcuts="true">
        <label class="widget-text">Message<input type="text" autocomplete="off"
            placeholder="Type as the customer, then press Enter"></label>
        <button class="jupyter-button mod-primary">Send</button></div>`;
    const input = el.querySelector("input");
    const send = () => {
        if (el.closest(".jupyter-widgets-disconnected")) return;  // nobody would get the text
        model.send({ text: input.value });
        input.value = "";
    };
    el.querySelector("button").onclick = send;
    // In an input method for Chinese, say, Enter first confirms a word.
    input.onkeydown = (event) => { if (event.key === "Enter" && !event.isComposing) send() };
} };
"""
_STYLE = """
.lab-chat-box { display: flex; gap: 4px; margin: 2px }
.lab-chat-box > label { display: flex; flex: 1; gap: 8px; align-items: center; width: auto }
.lab-chat-box > label { color: var(--jp-widgets-label-color); font-size: var(--jp-ui-font-size1) }
"""


class ChatBox(anywidget.AnyWidget):
    _esm, _css = _SCRIPT, _STYLE

    def __init__(self, send: Callable[[str], None]) -> None:
        super().__init__()
        self.on_msg(lambda _widget, content, _buffers: send(content["text"]))
