// The calls that wait for a person.

/** @import { Page, Run, RunPage, Visit } from "../types.js" */
import { get, runPath, search } from "../api.js";
import { h } from "../dom.js";
import { empty, head, pager } from "../parts.js";
import { requests } from "../run/requests.js";

/** @param {Visit} visit @returns {Page} */
export function waitingPage({ query }) {
  const before = query.get("before");
  /** @type {RunPage<Run>} */
  let page;
  /** @param {Run} run */
  const about = (run) =>
    h(
      ".field",
      {},
      h("h3", {}, `A run of ${run.agent}`),
      h("a.link.cut", { href: `#/${runPath(run.run_id)}`, dir: "auto" }, run.title || run.run_id),
    );
  // Longest waiting first, so that a new request does not move a button from under the pointer.
  const inOrder = () => page.runs.toSorted((a, b) => Date.parse(a.updated_at) - Date.parse(b.updated_at));
  return {
    async load() {
      page = await get("waiting", { before });
    },
    title: () => "Waiting",
    render: () => [
      head("Waiting", "These calls do not run until a person decides. The first decision stands."),
      inOrder().map((run) => requests(run, () => about(run))),
      page.runs.length === 0 &&
        h(
          ".card",
          {},
          empty(
            "check",
            "Nothing waits for you",
            "Calls that need approval, or whose outcome is unknown, appear here.",
          ),
        ),
      pager(before && "#/waiting", page.next && `#/waiting${search({ before: page.next })}`),
    ],
  };
}
