"""What lesson 05 says about the libraries, where no cell shows it."""

import pytest
from langchain_classic.chains import LLMChain
from langchain_classic.memory import ConversationBufferMemory
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_openai import ChatOpenAI

pytestmark = pytest.mark.filterwarnings(
    "ignore::langchain_core._api.LangChainDeprecationWarning",
)


def test_a_placeholder_written_as_a_tuple_is_optional():
    [slot] = ChatPromptTemplate([("placeholder", "{chat_history}")]).messages

    assert slot == MessagesPlaceholder("chat_history", optional=True)


@pytest.mark.parametrize("partial", [True, False])
def test_llm_chain_drops_the_history_for_a_partial_variable_of_the_same_name(model, partial):
    prompt = ChatPromptTemplate([("system", "So far: {history}"), ("human", "{input}")])
    chain = LLMChain(
        llm=ChatOpenAI(model="gpt-5.4-mini"),
        prompt=prompt.partial(history="nothing") if partial else prompt,
        memory=ConversationBufferMemory(memory_key="history"),
    )

    chain.invoke({"input": "My order number is 4417."})
    chain.invoke({"input": "What is my order number?"})

    assert ("4417" in model.prompts[-1].text) is not partial
