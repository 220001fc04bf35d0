"""service.py on a real web server: streams, approvals, the queue, and clients that hang up."""

import asyncio
import json
import socket
from contextlib import contextmanager
from itertools import islice

import httpx
import psycopg
import pytest
import pytest_asyncio
import uvicorn
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.types import interrupt
from openai import DefaultAsyncHttpxClient

import strict_model
import turn_lease
from agent_memory import memory
from amnesia_check.model import Endpoint, ModelError
from database import connect

pytestmark = pytest.mark.asyncio
PATIENCE = 180
on_both = pytest.mark.parametrize("web", ["sqlite", "postgres"], indirect=True)


class Stalling(ChatOpenAI):
    """After the first piece of its reply, it hangs or fails if the question says so."""

    async def _astream(self, messages, *args, **kwargs):
        async for chunk in super()._astream(messages, *args, **kwargs):
            yield chunk
            if chunk.text and messages[-1].text == "Hang":
                await asyncio.Event().wait()
            if chunk.text and messages[-1].text == "Fail":
                raise ModelError(500, "A secret of the provider's.")


class Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self):
        yield


class Web:
    def __init__(self, service, client, model, paid):
        self.service, self.client, self.model, self.paid = service, client, model, paid

    def login(self, customer="ana"):
        return {"Authorization": f"Bearer {self.service.token_for(customer)}"}

    def post(self, text, route="1", customer="ana"):
        body = {"text": text} if isinstance(text, str) else text
        request = self.client.post(route, json=body, headers=self.login(customer))
        return asyncio.create_task(request)

    async def get(self, route="1", customer="ana"):
        return (await self.client.get(route, headers=self.login(customer))).json()

    async def texts(self):
        return [message["text"] for message in await self.get() if message["text"]]

    async def held(self, text, route="1"):
        hold, request = self.model.hold(text), self.post(text, route)
        assert await asyncio.to_thread(hold.arrived.wait, PATIENCE)
        return hold, request

    async def until_under_way(self, turns):
        """The server tells no one of a queue's length, so this looks until it is right."""
        async with asyncio.timeout(PATIENCE):
            while not turns == self.service.under_way.total() == self.queued():
                await asyncio.sleep(0.005)

    def queued(self):
        with turn_lease._guard:
            return sum(len(q) for queues in turn_lease._queues.values() for q in queues.values())


@pytest_asyncio.fixture
async def web(request, model, monkeypatch):
    import agent
    import service

    paid = []

    def refund():
        """Pay back."""
        if not interrupt({"amount": 40}):
            return "Declined."
        paid.append(40)
        return "Refunded."

    def credit():
        """Give a voucher."""
        paid.append(5)

    async def notes():
        """Ask the model in private."""
        return (await llm.ainvoke("a private note")).text

    if getattr(request, "param", "") == "postgres":
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("real_postgres"))
    monkeypatch.setenv("SERVICE_SECRET", "for this test")
    monkeypatch.setenv("TURN_WAIT_SECONDS", str(PATIENCE))
    with Endpoint(strict_model.respond) as strict, socket.create_server(("127.0.0.1", 0)) as port:
        llm = Stalling(base_url=strict.url, http_async_client=DefaultAsyncHttpxClient())
        asking = HumanInTheLoopMiddleware({"credit": True})
        graph = create_agent(llm, [refund, credit, notes], middleware=[*memory(llm), asking])
        monkeypatch.setattr(agent, "agent", graph)
        config = uvicorn.Config(service.app, log_config=None, timeout_keep_alive=PATIENCE)
        server = Server(config)
        serving = asyncio.create_task(server.serve([port]))
        url = f"http://127.0.0.1:{port.getsockname()[1]}/conversations/"
        limits = httpx.Limits(max_connections=None)
        async with httpx.AsyncClient(base_url=url, timeout=PATIENCE, limits=limits) as client:
            yield Web(service, client, strict, paid)
        strict.forget()
        server.should_exit = True
        await serving
        await llm.http_async_client.aclose()


def events(response):
    pairs = [block.split("\n") for block in response.text.strip().split("\n\n")]
    return [(name.removeprefix("event: "), json.loads(data[6:])) for name, data in pairs]


async def test_a_stream_holds_the_answer_alone_and_ends_with_the_reply(web):
    *pieces, last = events(await web.post("Use notes", "1/stream"))
    assert last == ("done", {"reply": "Reply to Use notes"}) and len(pieces) > 1
    assert "".join(data["text"] for _, data in pieces) == "Reply to Use notes"
    assert any("private" in prompt.text for prompt in web.model.prompts)


async def test_a_stream_that_fails_says_so_and_keeps_its_question_once(web):
    for _ in range(2):
        response = await web.post("Fail", "1/stream")
        assert [name for name, _ in events(response)] == ["text", "error"]
        assert "secret" not in response.text
    assert await web.texts() == ["Fail"]


@on_both
async def test_stop_keeps_the_question_and_frees_the_session(web):
    hold, request = await web.held("Before the first piece", "1/stream")
    request.cancel()
    await web.until_under_way(0)
    streaming = web.client.stream("POST", "1/stream", json={"text": "Hang"}, headers=web.login())
    async with streaming as response:
        assert await anext(response.aiter_lines()) == "event: text"
    await web.until_under_way(0)
    assert (await web.post("Well?", "1?wait=0")).is_success
    assert await web.texts() == ["Before the first piece", "Hang", "Well?", "Reply to Well?"]


@on_both
async def test_an_approval_is_listed_and_answered_by_its_own_customer(web):
    name, paused = events(await web.post("Use refund", "1/stream"))[-1]
    [(approval, question)] = paused["approvals"].items()
    assert (name, question) == ("done", {"amount": 40})
    assert await web.get("1/approvals") == paused["approvals"]
    assert await web.get("1/approvals", "ben") == {}

    route = f"1/approvals/{approval}"
    assert (await web.post({"answer": "yes"}, route, "ben")).status_code == 409
    for _ in range(2):
        assert (await web.post({"answer": "yes"}, route)).json() == {"reply": "Reply to Use refund"}
    assert (await web.post({"answer": "no"}, route)).status_code == 409
    assert await web.get("1/approvals") == {}


@pytest.mark.parametrize("tool", ["refund", "credit"])
async def test_only_a_plain_yes_pays(web, tool):
    async def paused():
        [approval] = (await web.post(f"Use {tool}")).json()["approvals"]
        return f"1/approvals/{approval}"

    for no in ("no", "false", False, "No.", " NO "):
        assert (await web.post({"answer": no}, await paused())).is_success
    route = await paused()
    wrong = {"decisions": [{"type": "approved"}]}
    for unclear in ("nope", "", "0", 0, 1, None, ["no"], {"approved": False}, wrong):
        assert (await web.post({"answer": unclear}, route)).status_code == 422
    assert web.paid == []
    assert (await web.post({"answer": "Yes."}, route)).is_success and len(web.paid) == 1


async def test_the_middlewares_own_decisions_are_taken(web):
    [approval] = (await web.post("Use credit")).json()["approvals"]
    answer = {"answer": {"decisions": [{"type": "approve"}]}}
    for _ in range(2):
        assert (await web.post(answer, f"1/approvals/{approval}")).is_success
    assert web.paid == [5]


async def test_a_token_expires_and_its_expiry_cannot_be_moved(web, monkeypatch):
    fresh = web.service.token_for("ana.b")
    monkeypatch.setenv("TOKEN_SECONDS", "-1")
    old = web.service.token_for("ana.b")
    moved = f"{fresh.rpartition('.')[0]}.{old.rpartition('.')[2]}"
    for token, status in {fresh: 200, old: 401, moved: 401, "ana": 401}.items():
        response = await web.client.get("1", headers={"Authorization": f"Bearer {token}"})
        assert response.status_code == status


@pytest.mark.parametrize("is_chunked", [False, True])
async def test_a_huge_body_is_refused_before_the_login(web, is_chunked):
    body = json.dumps({"text": "Hello", "padding": "x" * 1_100_000}).encode()

    async def chunks():
        yield body

    response = await web.client.post("1", content=chunks() if is_chunked else body)
    assert response.status_code == 413


async def test_the_service_deletes_migrated_threads_whose_time_is_up(model, monkeypatch):
    import agent
    import carried_threads
    import service

    monkeypatch.setattr(agent, "agent", agent.build_agent(ChatOpenAI()))
    agent.chat("ana/1", "Hello")
    carried_threads.set_up()
    with connect() as connection:
        carried_threads.note(connection, "ana/1", messages=2, ttl=-1)
    monkeypatch.setenv("SERVICE_SECRET", "for this test")
    monkeypatch.setattr(service, "EXPIRY_SECONDS", 0.01)
    async with service.check_at_start(service.app), asyncio.timeout(PATIENCE):
        while await asyncio.to_thread(agent.stored, "ana/1"):
            await asyncio.sleep(0.01)
    assert agent.stored("ana/1") == []


async def test_who_hangs_up_leaves_the_queue_but_a_turn_that_has_begun_ends(web):
    hold, first = await web.held("first")
    gone = web.post("never mind")
    await web.until_under_way(2)
    gone.cancel()
    await web.until_under_way(1)
    first.cancel()
    refused = await web.post("refused", "1?wait=0")
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    hold.release()
    await web.post("second")
    assert await web.texts() == ["first", "Reply to first", "second", "Reply to second"]


@pytest.mark.parametrize("web", ["postgres"], indirect=True)
async def test_a_flood_on_one_session_fails_no_other_and_takes_no_more_connections(
    web, real_postgres
):
    hold, first = await web.held("first")
    flood = [web.post(f"flood {number}") for number in range(120)]
    for done in islice(asyncio.as_completed(flood), 100):
        refused = await done
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    holds = [web.model.hold(f"customer {number}.") for number in range(110)]
    others = [web.post(f"customer {number}.", customer=str(number)) for number in range(110)]
    assert await asyncio.to_thread(lambda: all(each.arrived.wait(PATIENCE) for each in holds))
    with psycopg.connect(real_postgres) as connection:
        query = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"
        assert connection.execute(f"{query} AND backend_type = 'client backend'").fetchone() == (1,)
    for each in [hold, *holds]:
        each.release()
    assert {response.status_code for response in await asyncio.gather(first, *others)} == {200}
    assert sum(response.is_success for response in await asyncio.gather(*flood)) == 20
    assert len(await web.texts()) == 2 * 21


async def test_one_customer_cannot_take_every_place(web, monkeypatch):
    monkeypatch.setenv("MAX_TURNS", "2")
    hold, first = await web.held("first")
    refused = await web.post("In another conversation", "2")
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert (await web.post("Hello", customer="ben")).is_success
    hold.release()
    assert (await first).is_success
