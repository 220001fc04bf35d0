"""Histories, as the stock classes and our snippets write them."""

import json
import os
import subprocess
import sys
import threading
from uuid import uuid4

import psycopg
import pytest
import redis
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages import message_to_dict as as_dict
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI

from amnesia_check.audit import redis_keys, redis_store, sql_store
from audit.runs import kinds
from labsupport import LabError, audit
from releases import RELEASES, extract
from snippets.test_redis_layouts import cluster  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore")
WORDS = {
    "a": "My order number is 4417.",
    "b": "The kettle arrived broken.",
    "c": "Where is my parcel now?",
    "d": "I would like my money back.",
    "y": "yes",
    "n": "no",
    "k": "ok thanks",
}
# A small letter is a question, and its capital the reply. ( is a call, ) its result, $ the rules.
HEALTHY = {
    "plain": "aAbBcC",
    "greets first": "KaAbB",
    "tools": "a()AbBc()Cc()C",
    "yes, often": "aAyYyYyYyYbByY",
    "short answers twice": "aAyYyYnNnNkKkK",
    "yes and no": "yYyYyYnNnNyY",
    "says one thing twice": "aAbBbBcC",
    "says two things twice": "aAaAbBcCdDdD",
    "comes back to two questions": "aAbBcCaAdDbB",
    "asks until the answer changes": "cAcBcC",
    "failed turns": "abBcdD",
    "tried again and again": "aAbbbB",
    "answers in two messages": "aABbcCD",
    "one system message": "$aAbBcCdD",
    "a note now and then": "$aAbBcC$dDyYnN$kK",
    "last turn failed": "aAb",
}
DAMAGED = {
    "shuffled": ("aAbcCB", "out_of_order"),
    "shuffled at the start": ("abABcC", "out_of_order"),
    "three at once": ("aAbcBdCD", "out_of_order"),
    "no result": ("aAb(cC", "unanswered_tool_call"),
    "no result yet": ("aAb(", "unanswered_tool_call"),
    "tool twice": ("aAc()()C", "tool_ran_twice"),
    "trimmed": (")AbB", "unanswered_tool_call"),
    "saved twice": ("aAaAbBbB", "doubled"),
    "short turns saved twice": ("yYyYnNnNkKkK", "doubled"),
    "question saved twice": ("aaAbbB", "doubled"),
    "reply saved twice": ("aAAbBB", "doubled"),
    "each message twice": ("aaAAbbBB", "doubled"),
    "whole history each turn": ("yYyYnNyYyYnNkK", "doubled"),
    "whole history, from turn 3": ("aAbBaAbBcCaAbBaAbBcCdD", "doubled"),
    "one turn, again and again": ("aAbBbBbBcC", "doubled"),
    "imported twice": ("aAbBcCaAbBcC", "doubled"),
    "system each turn": ("$aA$bB$cC", "doubled"),
}


def messages(letters):
    for letter in letters:
        if letter == "(":
            yield AIMessage("", tool_calls=[{"name": "track", "args": {}, "id": "call"}])
        elif letter == ")":
            yield ToolMessage("in the van", tool_call_id="call")
        elif letter == "$":
            yield SystemMessage("You are a shop's support bot.")
        else:
            yield HumanMessage(WORDS[letter]) if letter.islower() else AIMessage(f"Reply {letter}.")


@pytest.fixture(params=["sqlite", "postgres", "jsonb", "redis"])
def store(request, tmp_path):
    """A URL, and a function that gives a session's history there."""
    from langchain_community import chat_message_histories as stock
    from sqlalchemy import NullPool, create_engine

    if request.param == "redis":
        url = request.getfixturevalue("real_redis")
        return url, lambda name: stock.RedisChatMessageHistory(name, url)
    url = f"sqlite:///{tmp_path}/chat.db"
    if request.param != "sqlite":
        url = request.getfixturevalue("real_postgres")
    if request.param == "jsonb":
        return url, lambda name: stock.PostgresChatMessageHistory(name, url, "chats")
    url = url.replace("postgresql:", "postgresql+psycopg:")
    engine = create_engine(url, poolclass=NullPool)
    return url, lambda name: stock.SQLChatMessageHistory(name, connection=engine)


def test_it_names_the_damaged_histories_and_no_others(store, monkeypatch):
    monkeypatch.setattr(sql_store, "PAGE", 7)
    monkeypatch.setattr(redis_keys, "PAGE", 7)
    url, history = store
    everything = HEALTHY | {name: letters for name, (letters, _) in DAMAGED.items()}
    for half in (slice(3), slice(3, None)):  # so that the sessions' rows are mixed
        for name, letters in everything.items():
            history(name).add_messages(list(messages(letters[half])))

    report = audit(url)
    assert kinds(report) == {name: [kind] for name, (_, kind) in DAMAGED.items()}
    assert report.threads == len(everything)
    assert "4417" not in f"{report!r} {report.to_json()}"
    assert WORDS["b"] in repr(audit(url, "shuffled", show_text=True))
    with pytest.raises(LabError, match="no thread 'zoe'"):
        audit(url, "zoe")


def test_real_turns(store, model):
    url, history = store

    def say(name, *texts, history=history):
        chain = RunnableWithMessageHistory(
            (lambda x: [*x["past"], x["text"]]) | ChatOpenAI(),
            history,
            input_messages_key="text",
            history_messages_key="past",
        )
        for text in texts:
            chain.invoke({"text": text}, {"configurable": {"session_id": name}})

    def overtaken(name):
        def add_messages(turn):
            history(name).add_message(turn[0])
            (other := threading.Thread(target=say, args=[name, WORDS["c"]])).start()
            other.join()
            history(name).add_message(turn[1])

        made = history(name)
        made.add_messages = add_messages
        return made

    say("insists", *[WORDS["a"]] * 4, *[WORDS["b"]] * 2)
    say("overlap", WORDS["a"])
    say("overlap", WORDS["b"], history=overtaken)
    say("saved again", WORDS["a"])
    history("saved again").add_messages(history("saved again").messages)
    assert kinds(audit(url)) == {"overlap": ["out_of_order"], "saved again": ["doubled"]}


def test_the_table_of_langchain_postgres(real_postgres):
    ana, ben = str(uuid4()), str(uuid4())
    with psycopg.connect(real_postgres, autocommit=True) as owner:
        owner.execute(
            'CREATE TABLE "Chat Log" (id SERIAL PRIMARY KEY, session_id UUID, message JSONB)'
        )
        owner.execute("CREATE TABLE log AS SELECT 1 AS id, 'x' AS session_id, 'started' AS message")
        for name, letters in {ana: "aA", ben: "abBA"}.items():
            for message in messages(letters):
                row = name, json.dumps(as_dict(message))
                owner.execute('INSERT INTO "Chat Log" VALUES (DEFAULT, %s, %s)', row)
    assert kinds(audit(real_postgres)) == {ben: ["out_of_order"]}
    assert audit(real_postgres, ana.upper()).passed
    with pytest.raises(LabError, match="no thread"):
        audit(real_postgres, "no UUID")


def push(client, key, letters):
    client.lpush(key, *(json.dumps(as_dict(message)) for message in messages(letters)))


def test_redis_with_other_keys_bad_records_and_ttls(real_redis):
    client = redis.from_url(real_redis)
    client.lpush("jobs", '{"type": "mail"}')
    client.set("cache:ana", "1")
    with pytest.raises(LabError, match="no chat history"):
        audit(real_redis)
    for key in ("message_store:ana", "message_store:bad", "shop:ben"):
        push(client, key, "aA")
    client.lpush("message_store:bad", b"\xff4417", '{"type": "human", "data": {"content": 4417}}')
    client.set("message_store:string", "1")
    client.expire("message_store:ana", 5000)

    report = audit(real_redis)
    assert kinds(report) == {"bad": ["unreadable"], "string": ["unreadable"]}
    assert "4417" not in repr(report)
    summary = json.loads(report.to_json())["summary"]
    assert (summary["ttl"]["expiring"], summary["ttl"]["lasting"]) == (1, 2)
    assert 4000 < summary["ttl"]["shortest"] <= 5000
    assert summary["one_turn_share"] == 3 / 4
    assert audit(real_redis, "shop:ben").passed


def test_the_documents_of_langchain_redis(real_redis, monkeypatch):
    """This server has no JSON module, so strings and GET stand in for documents and JSON.GET."""
    send = redis.client.Pipeline.execute_command

    def as_get(pipeline, name, key, *rest, **_):
        return send(pipeline, *(("GET", key) if name == "JSON.GET" else (name, key, *rest)))

    monkeypatch.setattr(redis.client.Pipeline, "execute_command", as_get)
    monkeypatch.setattr(redis_store, "DOCUMENT", b"string")
    client = redis.from_url(real_redis)
    for name, letters in {"a[1]": "aAbBcC", "a[1]:eu": "aAbcCB"}.items():
        for time, message in enumerate(messages(letters)):
            data = {"content": message.content, "additional_kwargs": {}, "type": message.type}
            record = {"type": message.type, "data": data, "session_id": name, "timestamp": time}
            client.set(f"chat:{name}:{uuid4()}", json.dumps(record))
    assert kinds(audit(real_redis)) == {"a[1]:eu": ["out_of_order"]}
    assert (one := audit(real_redis, "a[1]")).passed and one.threads == 1


def test_a_cluster_is_read_whole_or_not_at_all(cluster):  # noqa: F811
    with redis.RedisCluster.from_url(cluster[0].url) as client:
        for number in range(30):
            push(client, f"message_store:{number}", "aAb(" if number % 10 == 0 else "aA")
    report = audit(cluster[0].url)
    assert (report.threads, set(kinds(report))) == (30, {"0", "10", "20"})
    assert all(audit(cluster[1].url, name).passed for name in "123")
    cluster[2].close()
    with pytest.raises(LabError, match="Cannot use the server"):
        audit(cluster[0].url)


WRITER = """
import agent, redis_history, sql_history
for number, text in enumerate(["yes", "yes", "yes", "My order number is 4417."]):
    agent.chat("ana", text, request_id=str(number))
    agent.chat("ben", text)
    for store in (sql_history, redis_history):
        with store.session("cho") as history:
            history.add_user_message(text)
            history.add_ai_message("Noted.")
"""


@pytest.mark.parametrize("release", [*RELEASES, "today"])
def test_what_our_snippets_write(release, url, real_redis, model, tmp_path, pytestconfig):
    lab = pytestconfig.rootpath
    if release != "today":
        extract(release, lab := tmp_path / "release")
    url = url if "://" in url else f"sqlite:///{url}"
    path = os.pathsep.join([str(lab / "snippets"), str(pytestconfig.rootpath)])
    settings = {"DATABASE_URL": url, "REDIS_URL": real_redis, "PYTHONPATH": path}
    program = f"from amnesia_check import tokens\ntokens.register(){WRITER}"
    subprocess.run(
        [sys.executable, "-c", program], env=os.environ | settings, cwd=tmp_path, check=True
    )

    for place, threads in ((url, 3), (real_redis, 1)):
        report = audit(place)
        assert (report.findings, report.threads) == ([], threads)
        assert {t["messages"] for t in json.loads(report.to_json())["summary"]["largest"]} == {8}
    for name in ("ana", "ben", "cho"):
        assert len(json.loads(audit(url, name).to_json())["story"]) == 4
