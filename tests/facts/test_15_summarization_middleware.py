"""What lesson 15 says about SummarizationMiddleware, where no cell shows it."""

import logging

import pytest
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI

from amnesia_check.model import Endpoint, ModelError, Reply

TELL, LOG = HumanMessage("My order number is 4417."), "Parcel scanned at the depot. " * 200
LOGS = [message for _ in range(4) for message in (HumanMessage(LOG), AIMessage("Noted."))]


def summary_of(old, llm=None, **options):
    """The message that takes the place of `old`."""
    middleware = SummarizationMiddleware(
        llm or ChatOpenAI(), trigger=("messages", 2), keep=("messages", 1), **options
    )
    _remove_all, summary, _kept = middleware.before_model(
        {"messages": [*old, HumanMessage("Any news?")]}, None
    )["messages"]
    return summary


def test_the_default_trim_is_4000_tokens_and_is_silent(model, caplog, recwarn):
    with caplog.at_level(logging.DEBUG, "langchain"):
        summary_of([TELL, *LOGS])

    assert SummarizationMiddleware(ChatOpenAI()).trim_tokens_to_summarize == 4000
    assert "4417" not in model.prompts[-1].text
    assert [each for each in caplog.records if each.name.startswith("langchain")] == []
    # The collector may come upon a socket that an earlier test left open.
    assert [str(each) for each in recwarn if each.category is not ResourceWarning] == []


def test_an_earlier_summary_is_cut_first(model):
    earlier = summary_of([TELL, AIMessage("Noted.")])

    assert "4417" in earlier.text and earlier.additional_kwargs["lc_source"] == "summarization"
    assert "4417" not in summary_of([earlier, *LOGS]).text
    assert "4417" in summary_of([earlier, *LOGS], trim_tokens_to_summarize=None).text


def test_an_empty_summary_replaces_the_history(model):
    summary = summary_of([TELL], summarizer=lambda messages: "")

    assert summary.text.strip() == "Here is a summary of the conversation to date:"


def test_a_huge_result_leaves_a_placeholder_and_no_model_is_asked(model):
    call = AIMessage("", tool_calls=[{"name": "courier_log", "args": {}, "id": "1"}])

    summary = summary_of([TELL, call, ToolMessage(LOG * 4, tool_call_id="1")])

    assert summary.text.endswith("Previous conversation was too long to summarize.")
    assert model.prompts == []


@pytest.mark.parametrize(("wording", "calls"), [("prompt is too long", 2), ("too much", 1)])
def test_an_overflow_that_is_recognised_is_tried_again_without_its_middle(model, wording, calls):
    def respond(prompt):
        if prompt.tokens > 8000:
            raise ModelError(400, wording)
        return Reply("A summary.")

    old = [TELL, *LOGS, HumanMessage("My postcode is 1200."), *LOGS]
    with Endpoint(respond) as provider:
        try:
            summary_of(old, ChatOpenAI(base_url=provider.url), trim_tokens_to_summarize=None)
        except Exception as error:
            assert "too much" in str(error)

    assert len(provider.prompts) == calls
    assert "4417" in provider.prompts[-1].text
    assert ("postcode" in provider.prompts[-1].text) == (calls == 1)
