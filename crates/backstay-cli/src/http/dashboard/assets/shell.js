// What any page may ask of the app around it: a redraw, a reload, an action, a dialog.

/** @import { Child } from "./types.js" */
import { h, icon } from "./dom.js";

export const shell = { redraw() {}, async reload() {} };

export const toast = h(".toast", { role: "status" });
/** @type {ReturnType<typeof setTimeout> | undefined} */
let toastTimer;

/** @param {string} text */
export function say(text) {
  toast.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), 6000);
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

let isActing = false;

/**
 * A button that does something on the server. One action runs at a time, and the second click of a double click is
 * none: it could land on the call that has moved up into the place of the first.
 * @param {string} label
 * @param {{ icon?: string, kind?: string }} look
 * @param {() => Promise<string>} action gives what to tell the user
 */
export function actionButton(label, look, action) {
  const onclick = async (/** @type {Event} */ event) => {
    if (isActing || /** @type {MouseEvent} */ (event).detail > 1) return;
    isActing = true;
    say(await action().catch(messageOf));
    await shell.reload();
    isActing = false;
  };
  return h("button", { class: look.kind, "data-key": label, onclick }, look.icon && icon(look.icon), label);
}

/**
 * A button that opens a form. If `submit` fails, the form stays open and says why.
 * @param {string} label
 * @param {{ icon?: string, kind?: string }} look
 * @param {{ title: string, confirm: string, body: () => Child[], submit: (field: (name: string) => string) => Promise<string> }} form
 */
export function dialogButton(label, look, { title, confirm, body, submit }) {
  const onclick = () => {
    const dialog = Object.assign(document.createElement("dialog"), {
      ariaLabel: title,
      onclose: () => dialog.remove(),
    });
    const [problem, button] = [h("p.problem", { role: "alert" }), h("button.primary", {}, confirm)];
    const onsubmit = async (/** @type {Event} */ event) => {
      event.preventDefault();
      const data = new FormData(/** @type {HTMLFormElement} */ (event.target));
      button.toggleAttribute("disabled", true);
      try {
        say(await submit((name) => String(data.get(name) ?? "")));
        dialog.close();
      } catch (error) {
        problem.textContent = messageOf(error);
      }
      button.toggleAttribute("disabled", false);
      await shell.reload();
    };
    const back = h("button", { type: "button", onclick: () => dialog.close() }, "Back");
    dialog.append(h("form", { onsubmit }, h("h2", {}, title), body(), problem, h(".actions", {}, back, button)));
    document.body.append(dialog);
    dialog.showModal();
  };
  return h("button", { class: look.kind, "data-key": label, onclick }, look.icon && icon(look.icon), label);
}
