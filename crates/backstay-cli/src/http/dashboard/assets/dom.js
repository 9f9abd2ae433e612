// Builds elements, and brings the page into line with them. Strings only ever become text nodes.

/** @import { Child } from "./types.js" */
/** @typedef {Record<string, string | boolean | null | undefined | ((event: Event) => unknown)>} Attributes */

const HANDLERS = /** @type {const} */ (["onclick", "onchange", "onsubmit", "ontoggle"]);

/**
 * @param {string} selector a tag and its classes, such as `a.link.small`
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const isDrawn = ["svg", "path", "rect"].includes(tag);
  const element = isDrawn
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value === false || value == null) continue;
    else if (name === "class") classes.push(String(value));
    // The content security policy allows styles to be set only this way.
    else if (name === "style") element.style.cssText = String(value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length > 0) element.setAttribute("class", classes.join(" "));
  for (const child of nodes(children)) element.append(child);
  return element;
}

/** @param {Child[]} children @returns {Node[]} */
function nodes(children) {
  return children.flatMap((child) =>
    Array.isArray(child) ? nodes(child) : typeof child === "string" ? new Text(child) : child || [],
  );
}

/**
 * Changes only what differs, so that focus, selection and scrolling survive. An element with a `data-key` is never
 * reused for another key, so a button that has the focus cannot come to stand for another call.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, children) {
  const unused = Map.groupBy([...parent.childNodes].reverse(), identity);
  const wanted = nodes(children).map((fresh) => update(unused.get(identity(fresh))?.pop(), fresh));
  for (const left of unused.values()) left.forEach((node) => node.remove());
  let place = parent.firstChild;
  for (const node of wanted) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/** @param {Node} node */
function identity(node) {
  return `${node.nodeName} ${node instanceof HTMLElement ? (node.dataset.key ?? "") : ""}`;
}

/** @param {Node | undefined} old @param {Node} fresh */
function update(old, fresh) {
  if (!old) return fresh;
  if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  if (!(old instanceof Element && fresh instanceof Element)) return old;
  const [target, source] = /** @type {HTMLElement[]} */ ([old, fresh]);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // Whether a `details` is open is the reader's to say.
    if (name === "open" || old.getAttribute(name) === value) continue;
    if (name === "style") target.style.cssText = source.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) Object.assign(target, { [name]: source[name] });
  patch(old, [...fresh.childNodes]);
  return old;
}

/** @type {Record<string, string>} */
const ICONS = {
  overview: "M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z",
  runs: "M4 6h9M8 12h12M6 18h8",
  person: "M16 8a4 4 0 1 1-8 0 4 4 0 0 1 8 0M5 21a7 6 0 0 1 14 0",
  clock: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M12 7v5l3 2",
  model: "M12 3l2.4 6.6L21 12l-6.6 2.4L12 21l-2.4-6.6L3 12l6.6-2.4z",
  tool: "M5 7l5 5-5 5M13 18h6",
  retry: "M20 12a8 8 0 1 1-2.6-5.9L20 8.5M20 3.5v5h-5",
  failover: "M5 4v6a5 5 0 0 0 5 5h10M16 11l4 4-4 4",
  alert: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M12 7.5v5.5M12 16.5v.1",
  check: "M5 13l4.5 4.5L19 7",
  cross: "M6 6l12 12M18 6L6 18",
  play: "M7 4.5v15l12-7.5z",
  pause: "M8 5v14M16 5v14",
  plus: "M12 5v14M5 12h14",
  theme: "M20 14.5A8.5 8.5 0 1 1 9.5 4a7 7 0 0 0 10.5 10.5",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
};

/** @param {string} name */
export function icon(name) {
  return h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));
}
