"""What lesson 08 says of an async call, and no cell of it shows."""

import asyncio

import pytest
from langchain_classic.base_memory import BaseMemory


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_direct_subclass_of_base_memory_has_its_save_context_called_by_an_async_save():
    saved = []

    class Own(BaseMemory):
        memory_variables = property(lambda _: [])
        load_memory_variables = clear = lambda *_: {}

        def save_context(self, inputs, outputs):
            saved.append(inputs)

    asyncio.run(Own().asave_context({"input": "Hello."}, {"output": "Hi."}))
    assert saved == [{"input": "Hello."}]
