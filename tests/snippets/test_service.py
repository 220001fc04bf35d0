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
from langchain_openai import ChatOpenAI
from langgraph.types import interrupt
from openai import DefaultAsyncHttpxClient

import strict_model
import turn_lease
from agent_memory import memory
from labsupport.model import Endpoint, ModelError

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
    def __init__(self, service, client, model):
        self.service, self.client, self.model = service, client, model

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

    def refund():
        """Pay back."""
        return f"Refunded: {interrupt({'amount': 40})}"

    async def notes():
        """Ask the model in private."""
        return (await llm.ainvoke("a private note")).text

    if getattr(request, "param", "") == "postgres":
        monkeypatch.setenv("DATABASE_URL", request.getfixturevalue("real_postgres"))
    monkeypatch.setenv("SERVICE_SECRET", "for this test")
    monkeypatch.setenv("TURN_WAIT_SECONDS", str(PATIENCE))
    with Endpoint(strict_model.respond) as strict, socket.create_server(("127.0.0.1", 0)) as port:
        llm = Stalling(base_url=strict.url, http_async_client=DefaultAsyncHttpxClient())
        graph = create_agent(llm, [refund, notes], middleware=memory(llm))
        monkeypatch.setattr(agent, "agent", graph)
        config = uvicorn.Config(service.app, log_config=None, timeout_keep_alive=PATIENCE)
        server = Server(config)
        serving = asyncio.create_task(server.serve([port]))
        url = f"http://127.0.0.1:{port.getsockname()[1]}/conversations/"
        limits = httpx.Limits(max_connections=None)
        async with httpx.AsyncClient(base_url=url, timeout=PATIENCE, limits=limits) as client:
            yield Web(service, client, strict)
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
