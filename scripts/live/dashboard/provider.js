// A Chat Completions server whose replies the tests give, by the run's prompt.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

/** @import { AddressInfo } from "node:net" */
/**
 * @typedef {object} Reply
 * @property {number} [ms] how long it takes to begin
 * @property {number} [status] a refusal
 * @property {string} [text]
 * @property {Promise<string>} [more] the rest of the text, when the test gives it
 * @property {[string, object | string][]} [calls] each tool's name, and its arguments as a value or as JSON
 */

const REFUSALS = new Map([
  [401, "Incorrect API key provided."],
  [429, "Rate limit reached for requests."],
  [503, "The server is overloaded."],
]);

export async function startProvider() {
  /** The last reply of each script is given again and again. @type {Map<string, Reply[]>} */
  const scripts = new Map();
  const server = createServer(async (request, response) => {
    const body = /** @type {{ stream?: boolean, messages: { role: string, content: string }[] }} */ (
      await json(request)
    );
    const script = scripts.get(body.messages.find((message) => message.role === "user")?.content ?? "") ?? [
      { text: "Done." },
    ];
    const { ms = 0, status, text = "", more, calls = [] } = (script.length > 1 && script.shift()) || script[0];
    await setTimeout(ms, undefined, { ref: false });
    if (status) {
      response.writeHead(status, {
        "content-type": "application/json",
        "x-request-id": "req_8f31c2d7",
        ...(status === 429 && { "retry-after": "1" }),
      });
      return response.end(JSON.stringify({ error: { message: REFUSALS.get(status) } }));
    }
    const toolCalls = calls.map(([name, given], index) => ({
      index,
      id: `call_${index}`,
      type: "function",
      function: { name, arguments: typeof given === "string" ? given : JSON.stringify(given) },
    }));
    const usage = { prompt_tokens: 1180 + 412 * body.messages.length, completion_tokens: 64 + text.length };
    const reason = calls.length > 0 ? "tool_calls" : "stop";
    response.writeHead(200, { "content-type": body.stream ? "text/event-stream" : "application/json" });
    if (!body.stream) {
      const message = { role: "assistant", content: text + ((await more) ?? ""), tool_calls: toolCalls };
      return response.end(JSON.stringify({ choices: [{ index: 0, message, finish_reason: reason }], usage }));
    }
    const send = (/** @type {object} */ choice, rest = {}) =>
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, ...choice }], ...rest })}\n\n`);
    send({ delta: { role: "assistant", content: text } });
    send({ delta: { content: (await more) ?? "", tool_calls: toolCalls }, finish_reason: reason }, { usage });
    response.end("data: [DONE]\n\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}/v1`;
  return { url, scripts, close: () => server.close().closeAllConnections() };
}
