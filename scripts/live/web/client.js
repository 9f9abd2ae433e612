// Chats through the AI SDK's own client, the class behind `useChat`, and prints its state after each action.
// Usage: node client.js PACKAGE URL ACTIONS

/** @import { AbstractChat, ChatInit, ChatState, FileUIPart, UIMessage } from "ai" */

const [name, api, script] = process.argv.slice(2);
/** @type {typeof import("ai")} */
const ai = await import(name);
/** @type {{ say?: string, files?: FileUIPart[], regenerate?: boolean, approve?: boolean[] }[]} */
const actions = JSON.parse(script);
const headers = { "x-user": "manager" };

/** Every text that a page would have shown. @type {Set<string>} */
const shown = new Set();

/** @param {UIMessage} message */
function show(message) {
  for (const part of message.parts) if (part.type === "text") shown.add(part.text);
  return structuredClone(message);
}

/** @type {ChatState<UIMessage>} */
const state = {
  status: "ready",
  error: undefined,
  messages: [],
  pushMessage: (message) => void (state.messages = [...state.messages, show(message)]),
  popMessage: () => void (state.messages = state.messages.slice(0, -1)),
  replaceMessage: (index, message) => void (state.messages = state.messages.with(index, show(message))),
  snapshot: (value) => structuredClone(value),
};

// The class is abstract only in name: each framework's own adds nothing but its kind of state.
const Chat =
  /** @type {new (init: ChatInit<UIMessage> & { state: ChatState<UIMessage> }) => AbstractChat<UIMessage>} */ (
    ai.AbstractChat
  );

let finished = () => {};
const chat = new Chat({
  id: "chat",
  state,
  transport: new ai.DefaultChatTransport({ api, headers }),
  sendAutomaticallyWhen: ai.lastAssistantMessageIsCompleteWithApprovalResponses,
  onFinish: () => finished(),
});

const states = [];
for (const { say, files, regenerate, approve } of actions) {
  if (say) await chat.sendMessage({ text: say, files });
  if (regenerate) await chat.regenerate();
  if (approve) {
    const turnEnded = new Promise((resolve) => (finished = () => resolve(undefined)));
    const asked = chat.lastMessage?.parts.flatMap((part) => (ai.isToolUIPart(part) && part.approval) || []) ?? [];
    for (const [index, { id }] of asked.entries()) await chat.addToolApprovalResponse({ id, approved: approve[index] });
    await turnEnded;
  }
  const history = await ai.validateUIMessages({
    messages: await (await fetch(`${api}/chat/messages`, { headers })).json(),
  });
  states.push({ status: chat.status, error: chat.error?.message, messages: chat.messages, shown: [...shown], history });
}
console.log(JSON.stringify(states));
