"""A stock app's own tests, before and after the two lines. test_faults.py has its fault runs."""

import difflib
import json
import sqlite3
from contextlib import closing
from uuid import uuid4

import pytest
from fastapi.testclient import TestClient
from openai import DefaultAsyncHttpxClient

import strict_model
from amnesia_check.model import Endpoint
from fault_bots import HELPDESK, helpdesk_app, with_the_fix

PHOTO = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}


class Desk:
    def __init__(self, client, model, bank):
        self.client, self.model, self.bank = client, model, bank

    def post(self, route, **body):
        response = self.client.post(f"/7/{route}", json=body)
        return [json.loads(line) for line in response.iter_lines()]

    def say(self, content):
        return self.post("messages", content=content, id=str(uuid4()))

    def stored(self):
        return [text for text in self.client.get("/7/messages").json() if text]

    def payments(self):
        if not self.bank.exists():
            return []
        with closing(sqlite3.connect(self.bank)) as bank:
            return bank.execute("SELECT account FROM payments").fetchall()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, model, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("real_postgres"))


@pytest.fixture(params=["before", "after"])
def desk(request, database, monkeypatch, tmp_path):
    monkeypatch.setenv("BANK", str(tmp_path / "bank.db"))
    with Endpoint(strict_model.respond) as model:
        for variable in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
            monkeypatch.setenv(variable, model.url)
        with TestClient(helpdesk_app(is_fixed=request.param == "after")) as client:
            yield Desk(client, model, tmp_path / "bank.db")


def text_of(events):
    return "".join(event.get("text", "") for event in events)


def test_the_fix_is_two_lines_and_their_imports():
    source = HELPDESK.read_text(encoding="utf-8")
    changes = difflib.ndiff(source.splitlines(), with_the_fix(source).splitlines())
    added = [line for line in changes if line.startswith("+") and "import" not in line]
    assert len(added) == 2 and "*memory(model)" in added[0] and "one_turn.wrap" in added[1]


def test_a_reply_comes_in_pieces_and_a_photo_reaches_the_model(desk, monkeypatch):
    requests, send = [], DefaultAsyncHttpxClient.send
    monkeypatch.setattr(
        DefaultAsyncHttpxClient,
        "send",
        lambda client, request, **options: (
            requests.append(request) or send(client, request, **options)
        ),
    )
    events = desk.say([{"type": "text", "text": "It broke."}, PHOTO])
    assert len(events) > 1 and text_of(events) == "Reply to It broke."
    assert PHOTO in json.loads(requests[-1].content)["messages"][-1]["content"]


@pytest.mark.parametrize("decision, paid", [("approve", [("account of 7",)]), ("reject", [])])
def test_a_refund_waits_for_its_decision(desk, decision, paid):
    [asked] = desk.say("Use refund")
    assert asked["approve"]["action_requests"][0]["name"] == "refund" and not desk.payments()
    events = desk.post("decisions", type=decision)
    assert text_of(events) == "Reply to Use refund" and desk.payments() == paid
    assert ({"tool": "Refunded."} in events) == bool(paid)


def test_regenerate_replaces_the_last_reply_and_pays_nothing(desk):
    desk.say("Use refund")
    desk.post("decisions", type="approve")
    desk.say("Thanks")
    before, calls = desk.stored(), len(desk.model.prompts)
    assert text_of(desk.post("regenerate")) == "Reply to Thanks"
    assert desk.stored() == before and len(desk.model.prompts) == calls + 1
    assert len(desk.payments()) == 1
