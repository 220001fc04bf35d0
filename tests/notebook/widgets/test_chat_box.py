from labsupport.notebook.widgets import chat_box


def test_a_click_that_overtakes_the_last_edit_sends_the_edited_text_once(monkeypatch):
    monkeypatch.setattr(chat_box, "TEXT_FOLLOWS_WITHIN", 600)
    sent = []
    box = chat_box.ChatBox(sent.append)
    box.text.value = "Half a thought"
    for _ in range(2):
        box.children[1].click()
    box.text.value = "Half a thought, and the rest."
    assert sent == ["Half a thought, and the rest."]
