// Numbers, times and errors in words.

/** @import { Bound, Fault, Usage } from "./types.js" */
import { now } from "./api.js";

export const UNKNOWN = "–";

/** @param {number} ms */
export function duration(ms) {
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))} s`;
  const secs = Math.round(ms / 1000);
  const [large, largeName, small, smallName] =
    secs < 3600 ? [60, "m", 1, "s"] : secs < 86_400 ? [3600, "h", 60, "m"] : [86_400, "d", 3600, "h"];
  const rest = Math.floor((secs % large) / small);
  return `${Math.floor(secs / large)}${largeName}${rest ? ` ${rest}${smallName}` : ""}`;
}

/** @param {string} time */
export function relative(time) {
  const ahead = Date.parse(time) - now();
  const secs = Math.round(Math.abs(ahead) / 1000);
  if (secs < 2) return "just now";
  const span = secs < 60 ? `${secs}s` : duration(Math.floor(secs / 60) * 60_000);
  return ahead > 0 ? `in ${span}` : `${span} ago`;
}

const CLOCK = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
  timeZoneName: "short",
});

/** @param {string | number} time */
export const absolute = (time) => CLOCK.format(new Date(time));

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number | null | undefined} number */
export const count = (number) =>
  number == null ? UNKNOWN : number < 10_000 ? number.toLocaleString("en") : COMPACT.format(number);

/** @param {number} number @param {string} noun */
export const plural = (number, noun, nouns = `${noun}s`) => `${count(number)} ${number === 1 ? noun : nouns}`;

/** @param {Usage | null | undefined} usage */
export function tokens(usage) {
  const known = usage && (usage.input_tokens ?? usage.output_tokens) != null;
  return known ? count((usage.input_tokens ?? 0) + (usage.output_tokens ?? 0)) : UNKNOWN;
}

/** An unknown cost is not shown as zero, nor a partial one as whole. @param {Partial<Usage> | null | undefined} usage */
export function cost(usage) {
  const usd = usage?.cost_usd;
  if (usd == null) return UNKNOWN;
  if (usd > 0 && usd < 0.00005 && !usage?.incomplete) return "<$0.0001";
  return `${usage?.incomplete ? "≥" : ""}$${usd.toFixed(usd > 0 && usd < 1 ? 4 : 2)}`;
}

/** @param {string} name */
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** @param {Bound} bound */
export function boundSource(bound) {
  if (bound.source === "environment") return `BACKSTAY_${bound.name.toUpperCase()}`;
  return (
    { default: "the default", schedule: "the job's next fire", request: "the run" }[bound.source] ??
    `the ${bound.source}`
  );
}

/** The code, with the bound, status or tool behind it. @param {Fault} error */
export function cause(error) {
  const { bound, tool } = error.context ?? {};
  const detail = bound
    ? `${bound.name} of ${duration(bound.secs * 1000)}`
    : error.status
      ? `HTTP ${error.status}`
      : tool;
  return detail ? `${error.code} · ${detail}` : error.code;
}

/**
 * Characters that are invisible, or that reorder text, are spelt out, so that what is approved is what was read.
 * @param {unknown} value
 */
export function json(value) {
  const escape = (/** @type {string} */ unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, 2)?.replace(/\p{Cf}/gu, (hidden) => hidden.split("").map(escape).join(""));
}
