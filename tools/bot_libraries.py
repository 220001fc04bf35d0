"""Importing this imports what most bots use, for a process that then forks bots.

The list is fixed, so that no test depends on those before it. It has nothing of the lab's own.
"""

import gc
import pkgutil
import warnings

# A name after the colon is one that its module imports only when asked for it.
LIBRARIES = """
aiosqlite anyio._backends._asyncio dotenv.main fastapi.testclient filelock httpcore httpcore2 jiter
langchain.agents.middleware langchain.chat_models langchain.tools langchain_classic.memory
langchain_classic.chains:ConversationChain langchain_classic.chains:LLMChain
langchain_community.chat_message_histories:RedisChatMessageHistory
langchain_community.chat_message_histories:SQLChatMessageHistory
langchain_core.language_models.fake_chat_models langchain_core.runnables.history
langchain_core.tracers.context langchain_core.tracers.stdout
langchain_core.vectorstores:InMemoryVectorStore langchain_openai:ChatOpenAI
langgraph.checkpoint.postgres.aio langgraph.checkpoint.sqlite.aio langgraph.prebuilt
langgraph.store.postgres langgraph.store.sqlite numpy.typing openai.resources.chat:Chat
openai.resources.embeddings:Embeddings psutil psycopg_pool pytest redis.asyncio
sqlalchemy.dialects.sqlite tiktoken.registry truststore uvicorn
"""


def _do_what_a_first_reply_does() -> None:
    from langchain_core.messages import AIMessage
    from openai.types.chat import ChatCompletion, ChatCompletionChunk

    assert AIMessage("Hello.").content_blocks
    ChatCompletion.model_rebuild()
    ChatCompletionChunk.model_rebuild()


gc.disable()
# The legacy classes warn. A filter would not do, since LangChain puts its own in front.
show_warning, warnings.showwarning = warnings.showwarning, lambda *args, **kwargs: None
for name in LIBRARIES.split():
    pkgutil.resolve_name(name)
warnings.showwarning = show_warning
_do_what_a_first_reply_does()
gc.freeze()  # or a fork's first collection would copy all this memory
gc.enable()
