// The real `backstay serve`, behind a relay whose connections the tests can cut.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { startProvider } from "./provider.js";

/** @import { AddressInfo, Socket } from "node:net" */
/** @import { Reply } from "./provider.js" */

/** Far more than anything needs, also on an overloaded machine. */
export const PATIENCE = 90_000;

/** @param {string} url */
function manifest(url) {
  const model = (/** @type {string} */ name) =>
    `provider = "openai-compatible"\nbase_url = "${url}"\nmodel = "${name}"\nprice = { input = 3, output = 15 }\nbreaker = false`;
  const tool = (/** @type {string} */ name, /** @type {string} */ script) =>
    `[tools.${name}]\ndescription = "${name}"\nparameters = { type = "object" }\ncommand = ["sh", "-c", '''${script}''']`;
  return `
[agents.support]\n${model("large-model")}\ntools = ["find_order", "refund", "track_parcel", "post_ledger", "send_mail"]
[agents.billing]\n${model("large-model")}\ntools = ["find_order", "fetch_invoices", "post_ledger"]
total_execution_timeout = "8s"\nmax_retries = 1
[[agents.billing.fallbacks]]\n${model("backup-model")}
${tool("find_order", `sleep 0.4; echo '{"id":7,"total":"42.00","state":"delivered"}' `)}\nidempotent = true
${tool("track_parcel", "cat")}\nidempotent = true
${tool("fetch_invoices", "sleep 0.9; echo 214 invoices")}\nidempotent = true
${tool("post_ledger", "exec sleep 600")}
${tool("send_mail", "echo the mail server timed out >&2; exit 1")}\non_unknown_outcome = "tell_model"
${tool("refund", "cat >> refunds; echo refunded")}\napproval = true
[jobs.late-orders]\nagent = "support"\nprompt = "List the orders that are late."\ncron = "0 7 * * MON-FRI"\ntz = "Europe/Paris"
[jobs.inbox-triage]\nagent = "support"\nprompt = "Sort the new tickets."\nevery = "45m"\noverlap = "queue"
[jobs.month-end]\nagent = "billing"\nprompt = "Close the month."\ncron = "0 2 1 * *"
`;
}

export async function startSite() {
  const [provider, folder] = await Promise.all([startProvider(), mkdtemp(join(tmpdir(), "backstay-dashboard-"))]);
  await writeFile(join(folder, "backstay.toml"), manifest(provider.url));

  async function serve() {
    const options = { cwd: folder, env: { PATH: process.env.PATH } };
    const child = spawn(
      process.env.BACKSTAY ?? "backstay",
      ["serve", "--json", "--quiet", "--grace", "1s", "--listen", "127.0.0.1:0"],
      options,
    );
    child.stderr.resume();
    const [line] = await once(createInterface(child.stdout), "line");
    const { url, token_path: path } = JSON.parse(line);
    if (!url) throw new Error(line);
    return { url, token: (await readFile(path, "utf8")).trim(), stop: () => child.kill() && once(child, "exit") };
  }
  let server = await serve();

  /** @type {Set<Socket>} */
  const sockets = new Set();
  let isCut = false;
  const relay = createServer((browser) => {
    if (isCut) return browser.destroy();
    const inner = connect(Number(new URL(server.url).port), "127.0.0.1");
    browser.on("error", () => {}).on("close", () => (sockets.delete(browser), inner.destroy()));
    inner.on("error", () => browser.destroy());
    sockets.add(browser.pipe(inner).pipe(browser));
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");

  /** @param {string} path @param {object} [body] */
  async function api(path, body) {
    const headers = { authorization: `Bearer ${server.token}` };
    const response = await fetch(`${server.url}/api/${path}`, {
      headers,
      method: body ? "POST" : "GET",
      body: JSON.stringify(body),
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  /** @param {boolean} cut */
  function setCut(cut) {
    isCut = cut;
    if (cut) sockets.forEach((socket) => socket.destroy());
  }

  return {
    url: `http://127.0.0.1:${/** @type {AddressInfo} */ (relay.address()).port}`,
    token: server.token,
    scripts: provider.scripts,
    api,
    setCut,
    refunds: () => readFile(join(folder, "refunds"), "utf8"),
    /** @param {string} agent @param {string} prompt @param {Reply[]} replies @returns {Promise<string>} its id */
    async run(agent, prompt, replies, stream = false) {
      provider.scripts.set(prompt, replies);
      return (await api("runs", { agent, prompt, stream })).run_id;
    },
    /** @param {string} id @param {string[]} statuses */
    async until(id, ...statuses) {
      const status = () =>
        api(`runs/${encodeURIComponent(id)}`).then(
          (run) => run.status,
          () => "missing",
        );
      for (const began = Date.now(); !statuses.includes(await status()); await setTimeout(50)) {
        if (Date.now() - began > PATIENCE) throw new Error(`${id} is ${await status()}, not ${statuses}`);
      }
    },
    async restart() {
      await server.stop();
      server = await serve();
    },
    async close() {
      setCut(true);
      relay.close();
      await server.stop();
      provider.close();
      await rm(folder, { recursive: true });
    },
  };
}

/** @typedef {Awaited<ReturnType<typeof startSite>>} Site */
