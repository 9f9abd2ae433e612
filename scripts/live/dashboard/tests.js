// The dashboard in Chromium. BACKSTAY names the binary, and CHROMIUM the browser.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { chromium } from "playwright-core";
import { PATIENCE, startSite } from "./site.js";
import { stage } from "./tour.js";

/** @import { BrowserContextOptions, Page } from "playwright-core" */
/** @import { Site } from "./site.js" */

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-gpu", "--disable-quic"],
});
after(() => browser.close());

/**
 * A test with a server of its own. It also fails if a page throws, breaks the content security policy or asks another
 * origin for anything.
 * @param {string} name
 * @param {(site: Site, open: (address: string, options?: BrowserContextOptions) => Promise<Page>) => Promise<void>} body
 */
function scenario(name, body) {
  test(name, async (context) => {
    const site = await startSite();
    context.after(site.close);
    /** @type {string[]} */
    const faults = [];
    await body(site, async (address, options) => {
      const page = await browser.newPage({
        viewport: { width: 1360, height: 860 },
        reducedMotion: "reduce",
        ...options,
      });
      context.after(() => page.close());
      page.setDefaultTimeout(PATIENCE);
      page.on("pageerror", (error) => faults.push(String(error.stack)));
      page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
      page.on("request", (request) => request.url().startsWith(site.url) || faults.push(request.url()));
      await page.goto(`${site.url}/#token=${site.token}`);
      await page.getByRole("heading", { name: "Overview" }).waitFor();
      await page.goto(`${site.url}/#/${address}`);
      return page;
    });
    assert.deepEqual(faults, []);
  });
}

/** @param {Page} page @param {string} name */
const press = (page, name) => page.getByRole("button", { name, exact: true }).last().click();

/** @param {Page} page @param {string} status */
const reaches = (page, status) => page.locator(".head .badge", { hasText: status }).waitFor();

/** Waits for the timeline to have exactly these rows. @param {Page} page @param {string[]} names */
async function hasLanes(page, names) {
  const lanes = page.locator(".span .what strong");
  await lanes.nth(names.length - 1).waitFor();
  assert.deepEqual(await lanes.allTextContents(), names);
}

scenario("only the token signs in, and it leaves the address bar", async (site, open) => {
  const page = await open("jobs");
  assert.equal(page.url(), `${site.url}/#/jobs`);
  await press(page, "Sign out");
  await page.getByLabel("Token").fill("wrong");
  await press(page, "Sign in");
  await page.getByText("That is not this server's token.").waitFor();
  await page.getByLabel("Token").fill(` ${site.token} `);
  await press(page, "Sign in");
  await page.getByRole("link", { name: "late-orders" }).waitFor();
  assert.deepEqual(await page.context().cookies(), []);
});

scenario("a run is followed live: its retry and its text show before the call is over", async (site, open) => {
  /** @type {(text: string) => void} */
  let finish = () => {};
  site.scripts.set("Where is 7?", [
    { calls: [["find_order", { id: 7 }]] },
    { status: 503 },
    { text: "It was ", more: new Promise((resolve) => (finish = resolve)) },
  ]);
  const page = await open("runs");
  await press(page, "New run");
  await page.getByRole("dialog").getByLabel("Agent").selectOption("support");
  await page.getByLabel("Prompt").fill("Where is 7?");
  await press(page, "Start");
  await page.getByRole("region", { name: "Reply so far" }).getByText("It was").waitFor();
  await reaches(page, "Running");
  await hasLanes(page, ["Step 1", "find_order", "Step 2", "Retry"]);

  finish("delivered.");
  await page.getByRole("region", { name: "Answer" }).getByText("It was delivered.").waitFor();
  await hasLanes(page, ["Step 1", "find_order", "Step 2", "Retry"]);
  // 1,592 + 2,416 tokens in at $3 a million, and 64 + 71 out at $15.
  assert.deepEqual((await page.locator(".tile strong").allTextContents()).slice(1), ["2", "4,143", "$0.0140"]);
});

scenario("a call is approved with the very digits that were shown, and another is denied", async (site, open) => {
  const id = await site.run("support", "Refund", [
    {
      calls: [
        ["refund", '{"id":9007199254740993}'],
        ["refund", { id: 8, to: "a\u202eb" }],
      ],
    },
    { text: "One of two." },
  ]);
  const page = await open("waiting");
  await page.getByText('"a\\u202eb"').waitFor();
  await press(page, "Deny");
  await page.getByLabel("Reason").fill("Not that one");
  await press(page, "Deny");
  await page.getByText('"id": 8').waitFor({ state: "detached" });
  await page.getByText('"id": 9007199254740993').waitFor();
  await press(page, "Approve");
  await page.getByText("Nothing waits for you").waitFor();
  await site.until(id, "succeeded");
  assert.equal((await site.refunds()).trim(), '{"id":9007199254740993}');
});

scenario("a job is paused, fired by hand and resumed", async (site, open) => {
  const page = await open("jobs");
  const row = page.locator(".row", { hasText: "late-orders" });
  await row.getByRole("button", { name: "Pause" }).click();
  await row.getByText("Paused").waitFor();
  assert.equal((await site.api("jobs/late-orders")).paused, true);
  await row.getByRole("button", { name: "Run now" }).click();
  await row.locator(".strip .good").waitFor();
  await row.getByRole("button", { name: "Resume" }).click();
  await row.getByText("Paused").waitFor({ state: "detached" });
  assert.equal((await site.api("jobs/late-orders")).paused, false);
  await row.locator(".strip .good").click();
  await reaches(page, "Succeeded");
});

scenario("no event is lost or repeated over a cut connection and a restart of the server", async (site, open) => {
  const refund = { calls: /** @type {[string, object][]} */ ([["refund", { id: 7 }]]) };
  const id = await site.run("support", "Refund", [
    refund,
    { status: 503 },
    { calls: [["find_order", { id: 7 }]] },
    refund,
    { text: "Twice." },
  ]);
  const page = await open(`runs/${id}`);
  await hasLanes(page, ["Step 1", "Waiting"]);
  const asked = page.waitForRequest(
    (request) => request.url().endsWith("/events") && request.headers()["last-event-id"] === "4",
  );

  site.setCut(true);
  await page.getByText("The server cannot be reached").waitFor();
  await site.api(`runs/${id}/approve`, {});
  await site.until(id, "waiting");
  await site.restart();
  site.setCut(false);
  await asked;
  const lanes = ["Step 1", "Approved", "refund", "Step 2", "Retry", "find_order", "Step 3"];
  await hasLanes(page, [...lanes, "Waiting"]);
  await press(page, "Approve");
  await hasLanes(page, [...lanes, "Approved", "refund", "Step 4"]);
  await reaches(page, "Succeeded");
});

scenario("a failure shows its cause on the first page, and is resumed from there", async (site, open) => {
  await site.until(
    await site.run("support", "Where is 7?", [
      { calls: [["find_order", { id: 7 }]] },
      { status: 401 },
      { text: "Here." },
    ]),
    "failed",
  );
  const page = await open("");
  const row = page.getByRole("region", { name: "Latest failures" }).locator(".row");
  assert.match(await row.innerText(), /Where is 7\?.*AuthFailed · HTTP 401.*support.*\$0\.0057/s);
  await press(page, "Resume");
  await reaches(page, "Succeeded");
  await hasLanes(page, ["Step 1", "find_order", "Step 2", "Step 2"]);
});

scenario("a call that was cancelled in flight waits for a person, who supplies its result", async (site, open) => {
  const page = await open(
    `runs/${await site.run("support", "Post it", [{ calls: [["post_ledger", {}]] }, { text: "Posted." }])}`,
  );
  await hasLanes(page, ["Step 1", "post_ledger"]);
  await press(page, "Cancel run");
  await press(page, "Cancel the run");
  await reaches(page, "Cancelled");
  await press(page, "Resume");
  await page.getByText("post_ledger has an unknown outcome").waitFor();
  await press(page, "Supply a result");
  await page.getByLabel("Result").fill("entry 55");
  await press(page, "Supply");
  await reaches(page, "Succeeded");
  await hasLanes(page, ["Step 1", "post_ledger", "Answered", "post_ledger", "Step 2"]);
});

scenario("a success does not hide a call of unknown outcome", async (site, open) => {
  const id = await site.run("support", "Mail the customer", [{ calls: [["send_mail", {}]] }, { text: "Sent." }]);
  await site.until(id, "succeeded");
  const page = await open("runs");
  await page.getByText("Unknown outcome of send_mail").waitFor();
  await page.getByRole("link", { name: "Mail the customer" }).click();
  await page.getByRole("heading", { name: "1 call with an unknown outcome" }).waitFor();
});

scenario("runs are filtered and paged", async (site, open) => {
  const oldest = await site.run("billing", "The oldest", [{ status: 401 }]);
  await Promise.all(Array.from({ length: 50 }, (_, index) => site.run("support", `Run ${index}`, [{ text: "Done." }])));
  await site.until(oldest, "failed");
  const page = await open("runs");
  const shows = async (/** @type {number} */ count) => {
    await page
      .locator(".runs .opens")
      .nth(count - 1)
      .waitFor();
    await page.locator(".runs .opens").nth(count).waitFor({ state: "detached" });
  };
  await shows(50);
  await page.getByRole("link", { name: "Next page" }).click();
  await shows(1);
  await page.getByLabel("Agent").selectOption("support");
  await shows(50);
  await page.getByRole("link", { name: "Failed", exact: true }).click();
  await page.getByText("No run matches").waitFor();
  await page.getByLabel("Agent").selectOption("");
  await page.getByRole("link", { name: "The oldest" }).waitFor();
});

scenario("HTML from a user, a model or a tool stays text", async (site, open) => {
  const html = "<b id=markup>bold</b><script>document.title='ran'</script>";
  site.scripts.set(html, [
    {
      text: html,
      calls: [
        ["track_parcel", { html }],
        [html, {}],
        ["refund", { html }],
      ],
    },
  ]);
  const id = `${html}/?#%+&`;
  await site.api("runs", { agent: "support", prompt: html, run_id: id });
  await site.until(id, "waiting");
  const page = await open("runs");
  const staysText = async () => {
    await page.getByText(html).first().waitFor();
    assert.equal(await page.locator("#markup, body script").count(), 0);
  };
  await staysText();
  await page.goto(`${site.url}/#/waiting`);
  await page.getByText("needs approval").waitFor();
  await staysText();
  await page.getByRole("link", { name: html }).click();
  await page.getByText("Step 1").click();
  assert.equal(await page.locator(".span[open] .text").first().textContent(), html);
  await page
    .locator(".span", { hasText: "track_parcel" })
    .locator("pre", { hasText: html })
    .nth(1)
    .waitFor({ state: "attached" });
  await staysText();
});

scenario("every page fits its screen in light, in dark and on a phone", async (site, open) => {
  const pages = await stage(site);
  /** @type {Record<string, BrowserContextOptions>} */
  const screens = {
    light: {},
    dark: { colorScheme: "dark" },
    phone: { viewport: { width: 375, height: 812 }, isMobile: true, hasTouch: true },
  };
  for (const [screen, options] of Object.entries(screens)) {
    const page = await open("", options);
    /** @param {string} name */
    const look = async (name) => {
      assert.equal(
        await page.evaluate(() => document.documentElement.scrollWidth),
        page.viewportSize()?.width,
        `${name} on ${screen}`,
      );
      if (process.env.SCREENSHOTS)
        await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${screen}.png`, fullPage: true });
    };
    for (const [name, address] of Object.entries(pages)) {
      await page.goto(`${site.url}/#/${address}`);
      await page
        .locator(`main[data-key="#/${address}"] ${name.startsWith("run-") ? ".span" : ".card"}`)
        .first()
        .waitFor();
      if (name === "run-failed") await page.getByText("total_execution_timeout = 8 s").first().waitFor();
      await look(name);
    }
    await press(page, "Sign out");
    await page.getByLabel("Token").waitFor();
    await look("sign-in");
  }
});
