# The test keeps the first reply, and looks for it too:
#
#     import bot
#
#     def test_the_first_turn_reaches_the_prompt(monkeypatch, spy):
#         monkeypatch.setattr(bot, "model", spy)
#         promise = bot.chat("ana", "Order 4417 came broken. Can I have a refund?")
#         bot.chat("ana", "What did you just promise me?")
#         assert "4417" in spy.prompts[-1]
#         assert promise in spy.prompts[-1]
import os
from collections import defaultdict

from langchain_core.messages import HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model=os.environ["OPENAI_MODEL"])
instructions = SystemMessage("You are the support assistant of a shop.")
histories = defaultdict(list)


def chat(session_id, text):
    history, question = histories[session_id], HumanMessage(text)
    reply = model.invoke([instructions, *history, question])
    history.extend([question, reply])  # both halves of the turn
    return reply.text


def stored(session_id):
    return histories[session_id]
