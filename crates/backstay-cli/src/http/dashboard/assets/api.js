// Talks to the server.

/** @import { Status } from "./types.js" */

export const session = {
  token: "",
  signOut() {},
  /** @type {Status | undefined} */
  status: undefined,
  /** How far the server's clock is ahead of this one. */
  skew: 0,
};

export const now = () => Date.now() + session.skew;

/** The server answered, and said no. */
export class Refused extends Error {}

/** @param {string} path @param {RequestInit & { headers?: Record<string, string> }} options */
async function request(path, options) {
  const headers = { ...options.headers, authorization: `Bearer ${session.token}` };
  const response = await fetch(`api/${path}`, { signal: AbortSignal.timeout(65_000), ...options, headers });
  if (response.status === 401) session.signOut();
  if (response.ok) return response;
  const answer = await response.json().catch(() => undefined);
  throw answer?.error ? new Refused(answer.error.message) : new Error(`The server answered ${response.status}.`);
}

/**
 * Keeps the digits of integers that a double would round, such as the id of the order to refund.
 * @param {string} text
 */
export function parse(text) {
  const { rawJSON } = /** @type {JSON & { rawJSON?: (text: string) => unknown }} */ (JSON);
  return JSON.parse(text, (_key, value, /** @type {{ source: string } | undefined} */ context = undefined) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && rawJSON && context ? rawJSON(context.source) : value,
  );
}

/** @param {string} path @param {Record<string, string | null | undefined>} query */
export async function get(path, query = {}) {
  return parse(await (await request(path + search(query), {})).text());
}

/** @param {string} path @param {object} body */
export async function post(path, body = {}) {
  const options = { method: "POST", body: JSON.stringify(body), headers: { "content-type": "application/json" } };
  return parse(await (await request(path, options)).text());
}

/** @param {Record<string, string | null | undefined>} query */
export function search(query) {
  const text = String(
    new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []))),
  );
  return text && `?${text}`;
}

/** @param {string} id */
export const runPath = (id) => `runs/${encodeURIComponent(id)}`;

/** @param {string} name */
export const jobPath = (name) => `jobs/${encodeURIComponent(name)}`;

/** Three keep-alives. A connection that a sleeping phone lost never says so. */
const LONGEST_SILENCE = 45_000;

/**
 * Reads a stream of events until it ends or breaks. `EventSource` cannot send the token.
 * @param {string} path
 * @param {string} after the id of the last event that the caller has
 * @param {AbortSignal} signal
 * @param {(fields: Record<string, string>) => void} onEvent
 */
export async function listen(path, after, signal, onEvent) {
  const silence = new AbortController();
  const watch = () => setTimeout(() => silence.abort(), LONGEST_SILENCE);
  let timer = watch();
  try {
    const options = { signal: AbortSignal.any([signal, silence.signal]), headers: { "last-event-id": after } };
    const reader = (await request(path, options)).body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let piece; (piece = (await reader?.read())?.value);) {
      clearTimeout(timer);
      timer = watch();
      rest += piece;
      if (!piece.includes("\n")) continue;
      const blocks = rest.split("\n\n");
      rest = blocks.pop() ?? "";
      for (const block of blocks) {
        const fields = Object.fromEntries(block.split("\n").map((line) => line.split(/: ?(.*)/s, 2)));
        if (fields.data) onEvent(fields);
      }
    }
  } finally {
    clearTimeout(timer);
  }
}
