// How times, places and alarms are written and coloured.

import { el } from "./dom.js";
import { state } from "./server.js";

export const FAULT_COLOUR = "#c9d1e0";
export const SEVERITY_COLOURS = { critical: "#ff4d61", high: "#ff9a3d", medium: "#f3cf4a", low: "#5aa9ff" };
export const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600];
const ROUND_STEPS = [1, 10, 100, 1e3, 1e4, 1e5].flatMap((power) => [power, 2 * power, 5 * power]);
const STILL_M = 5; // a track that is shorter than this is given as one place
const VERDICT_NAMES = { real: "Real, no action", false_alarm: "False alarm" };

export const seconds = (time) => Date.parse(time) / 1000;
export const iso = (timeS) => new Date(1000 * timeS).toISOString();
export const colourOf = (name) => (Object.hasOwn(state.site.classes, name) ? state.site.classes[name] : FAULT_COLOUR);
export const nameOf = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const metres = (value) => `${Math.round(value).toLocaleString("en")}\u00a0m`;
export const post = (kp) => `KP\u00a0${kp.toFixed(3)}`;
export const swatch = (name) => el("i.swatch", { style: { background: colourOf(name) } });
export const badge = (severity) => el("span.badge", { style: { "--colour": SEVERITY_COLOURS[severity] } }, severity);
export const verdictName = (verdict) => VERDICT_NAMES[verdict];
export const isFault = (alarm) => !alarm.events.length;
// A threat is sought where it was last heard, and a fault where it begins.
export const soughtAt = (alarm) => (isFault(alarm) ? alarm.position_m : alarm.end_position_m);

// The most severe comes first, and among equals one that nobody has answered.
export function worstFirst(one, other) {
  const rank = (alarm) => Object.keys(SEVERITY_COLOURS).indexOf(alarm.severity);
  return rank(one) - rank(other) || one.acknowledged - other.acknowledged || other.ongoing - one.ongoing;
}

const formats = new Map();

export function clock(timeS, withDate = false) {
  const timeZone = state.site.timezone.replace(/^([+-]\d\d)(\d\d)$/, "$1:$2");
  const key = `${timeZone} ${withDate}`;
  if (!formats.has(key)) {
    const dateStyle = withDate ? "short" : undefined;
    formats.set(key, new Intl.DateTimeFormat("sv", { timeZone, timeStyle: "medium", dateStyle })); // Swedish is ISO 8601
  }
  return formats.get(key).format(timeS * 1000);
}

export function lasting(row) {
  const lengthS = seconds(row.end) - seconds(row.start);
  if (lengthS < 120) return `${Math.round(lengthS)} s`;
  return lengthS < 7200 ? `${Math.round(lengthS / 60)} min` : `${(lengthS / 3600).toFixed(1)} h`;
}

export function placeOf(row) {
  const posts = new Set([row.kp, row.end_kp].filter(Number.isFinite).map((kp) => kp.toFixed(3)));
  const alongTheLine = posts.size && `KP\u00a0${[...posts].join(" → ")}`;
  return [row.fibre, alongTheLine, metresOf(row), offsetOf(row)].filter(Boolean).join(", ");
}

function metresOf({ position_m: from, end_position_m: to }) {
  if (from === null) return "";
  return Math.abs(to - from) < STILL_M ? metres(from) : `${Math.round(from).toLocaleString("en")} → ${metres(to)}`;
}

export function offsetOf({ offset_m: now, earlier_offset_m: before }) {
  if (!Number.isFinite(now)) return "";
  const away = `${metres(Math.max(1, now))}\u00a0away`;
  if (!Number.isFinite(before)) return away;
  return `${away}, ${now < before ? "closing" : "leaving"} from ${metres(before)}`;
}

export function stateOf(alarm) {
  if (alarm.verdict) return verdictName(alarm.verdict);
  if (alarm.ongoing) return alarm.acknowledged ? "Acknowledged" : "Open";
  return alarm.acknowledged ? "Ended" : "Ended, not seen";
}

// Round values between two ends, at least `gap` apart.
export function ticks(low, high, gap, steps = ROUND_STEPS) {
  const step = steps.find((one) => one >= gap) ?? steps.at(-1);
  const first = Math.ceil(low / step);
  const length = Math.max(0, Math.floor(high / step) - first + 1);
  return Array.from({ length }, (_, k) => (first + k) * step);
}
