"""A text box whose text is never saved with the notebook, since it may hold a key."""

import anywidget
import traitlets

# JupyterLab saves all that a widget keeps in step with the browser, even the text of a password
# box. So the text travels in messages, and a box that is drawn anew asks the kernel for it.
_SCRIPT = """
export default { render({ model, el }) {
    el.innerHTML = `<label class="widget-text lab-text-box" data-lm-suppress-shortcuts="true">
        <input type="text" autocomplete="off" spellcheck="false"></label>`;
    el.firstChild.prepend(model.get("description"));
    const input = el.querySelector("input");
    input.onchange = () => model.send({ text: input.value });
    model.on("msg:custom", ({ text }) => { if (!input.matches(":focus")) input.value = text });
    model.send({});
} };
"""
_STYLE = """
.widget-text.lab-text-box { display: flex; gap: 8px; align-items: center; width: auto; margin: 2px }
.lab-text-box { color: var(--jp-widgets-label-color); font-size: var(--jp-ui-font-size1) }
"""


class TextBox(anywidget.AnyWidget):
    _esm, _css = _SCRIPT, _STYLE
    description = traitlets.Unicode().tag(sync=True)
    value = traitlets.Unicode()

    def __init__(self, description: str, value: str) -> None:
        super().__init__(description=description, value=value)
        self.layout.width, self.layout.max_width = "560px", "100%"
        self.on_msg(lambda _widget, content, _buffers: self._hear(content))

    def _hear(self, content: dict[str, str]) -> None:
        if "text" in content:
            self.value = content["text"]
        elif self.value:
            self.send({"text": self.value})
