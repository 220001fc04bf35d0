"""A real deepagents agent on the database at a URL. Prints what an audit must find."""

import json
import sys

from deepagents import create_deep_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatGeneration, ChatResult

from audit import runs


class Model(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        [reply] = runs.model({"messages": messages})["messages"]
        return ChatResult(generations=[ChatGeneration(message=reply)])


with runs.saver_at(sys.argv[1]) as saver:
    graph = create_deep_agent(Model(), [runs.track, runs.broken, runs.refund], checkpointer=saver)
    expected = runs.write_healthy(graph) | runs.write_faults(saver, graph)
    long = runs.Talk(graph, "past a snapshot", {}).say(*map(str, range(27)))
    print(json.dumps([expected | {"past a snapshot": []}, len(long.state.values["messages"])]))
