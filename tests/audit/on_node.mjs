// Real turns of LangChain.js, in the history that n8n's Postgres memory uses, and in Redis.
import { PostgresChatMessageHistory } from "@langchain/community/stores/message/postgres";
import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { RunnableLambda, RunnableWithMessageHistory } from "@langchain/core/runnables";
import { RedisChatMessageHistory } from "@langchain/redis";
import pg from "pg";

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
const config = { url: process.env.REDIS_URL };
const stores = [
  (sessionId) => new PostgresChatMessageHistory({ pool, sessionId, tableName: "n8n_chat_histories" }),
  (sessionId) => new RedisChatMessageHistory({ sessionId, config }),
];

function model(messages) {
  const text = messages.at(-1).content;
  const call = (id) => new AIMessage({ content: "", tool_calls: [{ id, name: "track", args: { parcel: 1 } }] });
  const used = (id) => [call(id), new ToolMessage({ content: "in the van", tool_call_id: id })];
  if (text === "broken") return [call("a")];
  const steps = { track: used("a"), twice: [...used("a"), ...used("b")] }[text] ?? [];
  return [...steps, new AIMessage(`Noted: ${text}`)];
}

for (const history of stores) {
  const say = (sessionId, text, getMessageHistory = history) =>
    new RunnableWithMessageHistory({ runnable: RunnableLambda.from(model), getMessageHistory })
      .invoke([new HumanMessage(text)], { configurable: { sessionId } });
  const overtaken = (sessionId) =>
    Object.assign(history(sessionId), {
      async addMessages([question, reply]) {
        await this.addMessage(question);
        await say(sessionId, "fast");
        await this.addMessage(reply);
      },
    });

  for (let number = 0; number < 100; number++) {
    for (const text of number % 10 ? ["hello"] : ["track", "yes", "yes", "track"]) {
      await say(`healthy ${number}`, text);
    }
  }
  await say("overlap", "slow", overtaken);
  await say("tool failed", "broken");
  await say("asked for twice", "twice");
  for (const text of ["My order is 4417.", "The kettle is broken.", "Where is parcel 2?"]) {
    await say("saved again", text);
  }
  await history("saved again").addMessages(await history("saved again").getMessages());
}
process.exit();
