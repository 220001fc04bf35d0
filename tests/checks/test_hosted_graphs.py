"""Graphs that get their checkpointer, store or context from a host, and entrypoints."""

import json

import pytest

from amnesia_check.checks.target import find_target
from labsupport import LabError, diagnose

HOSTS = ["restart", "replicas", "concurrency"]
NOT_ABOUT_HOSTS = ["effects", "recovery", "forget", "sequences"]
GRAPH = """
from dataclasses import dataclass
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState, StateGraph
from langgraph.runtime import Runtime

@dataclass
class Context:
    {fields}

async def reply(state, runtime: Runtime[Context]):
    shelf = {namespace}
    notes = [item.key for item in await runtime.store.asearch(shelf)]
    await runtime.store.aput(shelf, state["messages"][-1].text, {{}})
    rules = ("system", f"{{runtime.context.shop}} knows: {{notes[:1]}}")
    return {{"messages": [await ChatOpenAI().ainvoke([rules, *state["messages"]])]}}

builder = StateGraph(MessagesState, context_schema=Context).add_node(reply).set_entry_point("reply")
graph = builder.compile()
"""


def graph(fields='shop: str = "Bikes"; user_id: str = "guest"', namespace=None):
    own = '("notes", runtime.context.user_id.encode().hex() + "end")'
    return GRAPH.format(fields=fields, namespace=namespace or own)


def statuses(report):
    return {check.name: check.status for check in report.checks}


def settings(folder, graphs, encoding="utf-8"):
    content = {"dependencies": ["."], "graphs": graphs, "env": ".env"}
    (folder / "langgraph.json").write_text(json.dumps(content), encoding)
    return folder


def test_a_package_under_src_runs_as_its_server_would_run_it(tmp_path):
    package = tmp_path / "src" / "shop"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("from shop.graph import graph", "utf-8")
    loads_env = "import dotenv, os; dotenv.load_dotenv(); assert 'SECRET' not in os.environ\n"
    (package / "graph.py").write_text(loads_env + graph(), "utf-8")
    (tmp_path / ".env").write_text("SECRET=1", "utf-8")
    settings(tmp_path, {"shop-agent": "./src/shop/graph.py:graph"}, "utf-8-sig")
    report = diagnose(tmp_path, all=True, skip=["overflow", "summary", *NOT_ABOUT_HOSTS])
    assert report.bot == "langgraph.json:shop-agent"
    assert [name for name, status in statuses(report).items() if status != "pass"] == [
        *HOSTS,
        "tools",
    ]
    assert report.passed
    assert "fact reached their own new session" in report.checks[-1].evidence


def test_a_graphs_file_is_hosted_if_a_langgraph_json_above_it_lists_it(tmp_path):
    (file := tmp_path / "src" / "graph.py").parent.mkdir()
    file.write_text(graph(), "utf-8")
    settings(tmp_path, {"shop": "./src/graph.py:graph", "other": "./other.ts:graph"})
    report = diagnose(file, only=["recall", "restart"])
    assert report.bot == "graph.py:graph (hosted, as langgraph.json lists it)"
    assert statuses(report) == {"recall": "pass", "restart": "skip"}


@pytest.mark.parametrize(
    ("graphs", "code", "name", "hosted_as"),
    [
        ({"shop": "bot:graph"}, "", "", "shop"),
        ({"a": "./bot.py:one", "b": "./bot.py:other"}, "", ":other", "b"),
        ({"shop": "./bot.py:graph"}, "", ":with_saver", ""),
        ({"shop": "./bot.py:graph"}, "def chat(session_id, text): ...", "", ""),
        ({"shop": "./bot.py:graph"}, "app = FastAPI()", "", ""),
        ({"shop": "./other.py:graph"}, "", "", ""),
        (7, "", "", ""),
    ],
)
def test_only_the_listed_graph_is_hosted(tmp_path, graphs, code, name, hosted_as):
    (settings(tmp_path, graphs) / "bot.py").write_text(code, "utf-8")
    assert find_target(f"{tmp_path}/bot.py{name}").graph == hosted_as


def test_a_file_with_several_listed_graphs_needs_a_name(tmp_path):
    (settings(tmp_path, {"a": "./bot.py:one", "b": "./bot.py:other"}) / "bot.py").touch()
    with pytest.raises(LabError, match="several graphs.*one, other. Name one, as bot.py:one"):
        find_target(tmp_path / "bot.py")


FACTORIES = """
from contextlib import asynccontextmanager

@asynccontextmanager
async def for_a_user(config):
    assert config["configurable"]["user_id"]
    yield builder
"""


@pytest.mark.parametrize("path", ["bot:builder", {"path": "./bot.py:for_a_user"}], ids=str)
def test_a_leak_is_found_in_a_builder_and_in_a_factory(write_bot, path):
    folder = write_bot(graph(namespace='("notes",)') + FACTORIES).parent
    settings(folder, {"first": "./gone.py:graph", "second": path})
    report = diagnose(f"{folder}/langgraph.json:second", only=["recall", "isolation", "users"])
    assert report.failed == ["isolation", "users"]


def test_a_field_with_no_default_is_asked_for_and_can_be_given(write_bot):
    bot = write_bot(graph("shop: str; user_id: str"))
    with pytest.raises(LabError, match="no value for shop. Give --context"):
        diagnose(bot, hosted=True, only="recall")
    with pytest.raises(LabError, match="no field shoop. The fields: shop, user_id"):
        diagnose(bot, hosted=True, only="recall", context={"shoop": 1})
    report = diagnose(bot, hosted=True, only=["recall", "restart"], context='{"shop": "Bikes"}')
    assert (report.bot, statuses(report)) == ("bot.py:graph", {"recall": "pass", "restart": "skip"})


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ('{"graphs": {"a": "x.py:g",}}', "", "langgraph.json is not JSON.*no comma"),
        ("[]", "", 'lists no "graphs"'),
        ('{"graphs": {"a": "x.py:g", "b": "y.py:g"}}', "", "several graphs: a, b"),
        ('{"graphs": {"a": "x.py:g"}}', ":b", "no graph 'b'. It has: a"),
        ('{"graphs": {"a": "x.py"}}', "", "needs a path such as"),
        ('{"graphs": {"a": "./x.ts:g"}}', "", "is JavaScript"),
        ('{"graphs": {"a": "./x.py:g"}}', "", "No such file: .*x.py"),
    ],
)
def test_a_bad_langgraph_json_is_refused_by_its_cause(tmp_path, content, name, message):
    (tmp_path / "langgraph.json").write_text(content, "utf-8")
    with pytest.raises(LabError, match=message):
        diagnose(f"{tmp_path}/langgraph.json{name}")


ENTRYPOINTS = """
from typing import TypedDict
from langchain_core.messages import BaseMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint

class Request(TypedDict):
    question: str

def turn(new, previous):
    history = [*(previous or []), *new]
    reply = ChatOpenAI().invoke(history)
    return entrypoint.final(value=reply, save=[*history, reply])

remembering = entrypoint(checkpointer=InMemorySaver())

@remembering
def of_messages(inputs: list[BaseMessage], *, previous): return turn(inputs, previous)
@remembering
async def of_text(said: str, *, previous): return turn([said.strip()], previous)
@remembering
def of_a_typed_dict(request: Request, *, previous): return turn([request["question"]], previous)
@remembering
def of_a_dict(state, *, previous): return turn(state["messages"], previous)
@remembering
def forgetful(message, *, previous): return turn([message.strip()], None)
"""


@pytest.mark.parametrize(
    "name", ["of_messages", "of_text", "of_a_typed_dict", "of_a_dict", "forgetful"]
)
def test_an_entrypoint_gets_the_input_that_it_takes(write_bot, name):
    report = diagnose(f"{write_bot(ENTRYPOINTS)}:{name}", only=["recall", "structure"], turns=1)
    assert report.failed == ["recall"] * (name == "forgetful"), report


def test_several_bots_are_listed(write_bot):
    with pytest.raises(LabError, match="several bots: forgetful, of_a_dict, .*as FILE:forgetful"):
        diagnose(write_bot(ENTRYPOINTS))


def test_a_request_to_patch_a_stored_record_gets_its_id_and_no_patch(write_bot):
    bot = write_bot("""
        string = {"type": "string"}
        patches = {"type": "array", "items": {"properties": {"op": string, "path": string}}}
        form = {"type": "object", "properties": {"record_id": string, "patches": patches}}
        tools = [{"function": {"name": "Edit", "parameters": form}}]
        def chat(s, text):
            prompt = [system("<record id=profile-1>"), user(text)]
            [call] = complete(prompt, tools=tools, tool_choice="required")["tool_calls"]
            edit = json.loads(call["function"]["arguments"])
            assert edit == {"record_id": "profile-1", "patches": []}
            return answer(memory[s], text)
        """)
    assert diagnose(bot, only="recall").passed
