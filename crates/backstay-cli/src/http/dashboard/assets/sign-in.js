// The only script that runs without a token. It gets one, and then loads the rest.

const KEY = "backstay.token";
const form = /** @type {HTMLFormElement} */ (document.querySelector("form"));
const problem = /** @type {HTMLElement} */ (form.querySelector(".problem"));

function signOut() {
  localStorage.removeItem(KEY);
  location.reload();
}

/** @param {string} token */
async function enter(token) {
  const response = await fetch("api/session", { headers: { authorization: `Bearer ${token}` } });
  if (response.status === 401) throw new Error("That is not this server's token.");
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error.message);
  localStorage.setItem(KEY, token);
  const assets = new URL(answer.assets, location.href);
  const sheets = ["layout.css", "parts.css", "timeline.css"].map((name) => {
    const link = Object.assign(document.createElement("link"), { rel: "stylesheet", href: assets + name });
    return new Promise((loaded, failed) =>
      document.head.append(Object.assign(link, { onload: loaded, onerror: failed })),
    );
  });
  const [app] = await Promise.all([import(`${assets}app.js`), ...sheets]);
  form.remove();
  app.start(token, signOut);
}

/** @param {unknown} [error] */
function ask(error) {
  problem.textContent = error instanceof Error ? error.message : "";
  form.hidden = false;
  form.querySelector("input")?.select();
}

function begin() {
  const linked = /^#token=(.+)/.exec(location.hash)?.[1];
  // Out of the address bar, where it would be copied with the link.
  if (linked) history.replaceState(null, "", "#/");
  const token = linked ?? localStorage.getItem(KEY);
  if (token) enter(token).catch(ask);
  else ask();
}

form.onsubmit = (event) => {
  event.preventDefault();
  enter(String(new FormData(form).get("token")).trim()).catch(ask);
};
addEventListener("hashchange", () => location.hash.startsWith("#token=") && location.reload());
document.documentElement.style.colorScheme = localStorage.getItem("backstay.theme") ?? "";
begin();
