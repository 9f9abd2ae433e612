// Gives a site something of everything, and names the pages that show it.

/** @import { Site } from "./site.js" */

/** @param {Site} site @returns {Promise<Record<string, string>>} each page's address, by name */
export async function stage(site) {
  const timedOut = site.run("billing", "Reconcile yesterday's invoices and post them to the ledger", [
    { ms: 300, status: 429 },
    {
      ms: 700,
      text: "I will fetch the invoices and the disputed order.",
      calls: [
        ["fetch_invoices", { day: "yesterday" }],
        ["find_order", { id: 7 }],
      ],
    },
    { ms: 400, status: 503 },
    { ms: 300, status: 503 },
    { ms: 900, calls: [["post_ledger", { invoices: 214, total: "18230.50" }]] },
  ]);
  site.scripts.set("Sort the new tickets.", [
    { text: "4 tickets sorted." },
    { text: "No new tickets." },
    { status: 401 },
    { text: "2 tickets sorted." },
  ]);
  for (const job of ["late-orders", "inbox-triage", "inbox-triage", "inbox-triage", "inbox-triage", "inbox-triage"]) {
    await site.until((await site.api(`jobs/${job}/trigger`, {})).fire_id, "succeeded", "failed");
  }
  await site.api("jobs/month-end/pause", {});
  const findOrder = { ms: 300, calls: /** @type {[string, object][]} */ ([["find_order", { id: 7 }]]) };
  const answered = await site.run("support", "Where is order 7?", [
    findOrder,
    { ms: 500, text: "Order 7 was delivered on Monday. Its total was $42.00." },
  ]);
  const waiting = await site.run("support", "Refund order 7, the vase arrived broken", [
    findOrder,
    { ms: 400, calls: [["refund", { id: 7, amount: "42.00", reason: "damaged in transit" }]] },
  ]);
  const failed = await timedOut;
  await Promise.all([site.until(answered, "succeeded"), site.until(waiting, "waiting"), site.until(failed, "failed")]);
  const running = await site.run(
    "support",
    "Summarise this week's complaints",
    [findOrder, { text: "Most complaints were about late", more: new Promise(() => {}) }],
    true,
  );
  return {
    overview: "",
    runs: "runs",
    "run-failed": `runs/${failed}`,
    "run-waiting": `runs/${waiting}`,
    "run-running": `runs/${running}`,
    "run-answered": `runs/${answered}`,
    waiting: "waiting",
    jobs: "jobs",
    job: "jobs/inbox-triage",
  };
}
