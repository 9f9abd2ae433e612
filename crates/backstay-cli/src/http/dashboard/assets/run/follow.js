// Keeps up with a run's events, over as many connections as it takes.

/** @import { Draft, DraftEvent, RunEvent } from "../types.js" */
import { listen, parse, runPath } from "../api.js";

/** @returns {Draft} */
const blank = () => ({ incidents: [], text: "", reasoning: "" });

export class Follower {
  /** @type {RunEvent[]} */
  events = [];
  draft = blank();
  #lastId = "";
  #isConnected = false;

  /** @param {string} runId @param {AbortSignal} signal @param {(isCommitted: boolean) => void} onChange */
  constructor(runId, signal, onChange) {
    this.path = `${runPath(runId)}/events`;
    this.signal = signal;
    this.onChange = onChange;
  }

  /** Connects unless it is connected. A stream ends with its run, which someone may then resume. */
  async connect() {
    if (this.#isConnected || document.hidden) return;
    this.#isConnected = true;
    // A browser opens six connections to a server, so tabs in the background must not keep theirs.
    const connection = new AbortController();
    const signal = AbortSignal.any([this.signal, connection.signal]);
    document.addEventListener("visibilitychange", () => connection.abort(), { signal });
    // The page's next load tries again, and is what tells the user that the server is gone.
    await listen(this.path, this.#lastId, signal, (fields) => this.#hear(fields)).catch(() => {});
    connection.abort();
    this.#isConnected = false;
  }

  /** @param {Record<string, string>} fields */
  #hear({ id, event, data }) {
    if (event === "draft") this.#amend(parse(data));
    else {
      this.events.push(parse(data));
      this.#lastId = id;
      this.draft = blank();
    }
    this.onChange(event !== "draft");
  }

  /** @param {DraftEvent} change */
  #amend(change) {
    if ("at" in change) this.draft.incidents.push(change);
    else if (change.type === "reset") this.draft = blank();
    else this.draft[change.type === "text_delta" ? "text" : "reasoning"] += change.text;
  }
}
