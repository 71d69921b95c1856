// What every view shares. Text reaches the page only through `el`, as text nodes, so it is never markup.

export const state = { site: null, live: null };
export const FAULT_COLOUR = "#c9d1e0";
export const SEVERITY_COLOURS = { critical: "#ff4d61", high: "#ff9a3d", medium: "#f3cf4a", low: "#5aa9ff" };

export function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(properties)) {
    if (key === "style") Object.entries(value).forEach((pair) => node.style.setProperty(...pair));
    else node[key] = value;
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(3).filter((child) => child || child === 0));
  return node;
}

// Redrawing only on a change keeps a click from landing on a node that has just been replaced.
export function fillOnChange(node, facts, draw) {
  if (node.facts !== (node.facts = JSON.stringify(facts))) fill(node, draw());
}

export async function request(path, { method = "GET", body, query, timeout = 300_000 } = {}) {
  const response = await fetch(path + (query ? `?${new URLSearchParams(query)}` : ""), {
    method,
    headers: body ? { "Content-Type": "application/json" } : {},
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(timeout),
  });
  if (response.status === 401) location.replace("sign-in");
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).detail ?? `status ${response.status}`);
  return response;
}

export async function api(path, options) {
  const response = await request(`api/${path}`, options);
  return response.status === 204 ? null : response.json();
}

export function toast(text, bad = false) {
  const node = Object.assign(document.getElementById("toast"), { hidden: false, className: bad ? "bad" : "" });
  node.textContent = text[0].toUpperCase() + text.slice(1);
  clearTimeout(node.timer);
  node.timer = setTimeout(() => (node.hidden = true), bad ? 9000 : 2500);
}

export const seconds = (time) => Date.parse(time) / 1000;
export const canChange = () => state.site.user.role === "operator";
export const colourOf = (name) => (Object.hasOwn(state.site.classes, name) ? state.site.classes[name] : FAULT_COLOUR);
export const nameOf = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const metres = (value) => `${Math.round(value).toLocaleString("en")}\u00a0m`;
export const swatch = (name) => el("i.swatch", { style: { background: colourOf(name) } });
export const badge = (severity) => el("span.badge", { style: { "--colour": SEVERITY_COLOURS[severity] } }, severity);

const formats = {};
export function clock(timeS, withDate = false) {
  const zone = state.site.timezone.replace(/^([+-]\d\d)(\d\d)$/, "$1:$2");
  const format = (formats[[zone, withDate]] ??= new Intl.DateTimeFormat("sv", { timeZone: zone, timeStyle: "medium", dateStyle: withDate ? "short" : undefined }));
  return format.format(timeS * 1000);
}

export function lasting(row) {
  const length = seconds(row.end) - seconds(row.start);
  return length < 120 ? `${Math.round(length)} s` : length < 7200 ? `${Math.round(length / 60)} min` : `${(length / 3600).toFixed(1)} h`;
}

export function placeOf(row) {
  const aside = Number.isFinite(row.offset_m) && `${metres(Math.max(1, row.offset_m))}\u00a0away`;
  const posts = new Set([row.kp, row.end_kp].filter(Number.isFinite).map((kp) => kp.toFixed(3)));
  const post = posts.size && `KP\u00a0${[...posts].join(" \u2192 ")}`;
  return [row.fibre, post, metresOf(row), aside].filter(Boolean).join(", ");
}

// The fibre that the live view and the map show. `isShown` says whether a zone, an alarm or an event is on it.
export const shownFibre = () => state.site.fibres.find((fibre) => fibre.name === state.fibre) ?? state.site.fibres[0];
export const isShown = (row) => state.site.fibres.length === 1 || row.fibre === shownFibre().name;

export function fibreChoice() {
  if (state.site.fibres.length === 1) return null;
  const select = choice(state.site.fibres.map(({ name }) => [name, name]), {
    ariaLabel: "Fibre",
    onchange: () => {
      state.fibre = select.value;
      dispatchEvent(new Event("hashchange"));
    },
  });
  select.value = shownFibre().name;
  return select;
}

function metresOf(row) {
  if (row.position_m === null) return "";
  const moved = Math.abs(row.end_position_m - row.position_m) >= 5;
  return moved ? `${Math.round(row.position_m).toLocaleString("en")} → ${metres(row.end_position_m)}` : metres(row.position_m);
}

export function stateOf(alarm) {
  if (alarm.verdict) return alarm.verdict === "real" ? "Real, no action" : "False alarm";
  if (alarm.ongoing) return alarm.acknowledged ? "Acknowledged" : "Open";
  return alarm.acknowledged ? "Ended" : "Ended, not seen";
}

// Round values between two ends, at least `gap` apart.
export function ticks(low, high, gap, steps = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5, 5e5]) {
  const step = steps.find((one) => one >= gap) ?? steps.at(-1);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.max(0, Math.floor(high / step) - first + 1) }, (_, k) => (first + k) * step);
}
export const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600];

export function table(heads, rows) {
  return el("table", {}, el("thead", {}, el("tr", {}, heads.map((head) => el("th", {}, head)))), el("tbody", {}, rows));
}
export const cells = (...values) => values.map((value) => el("td", {}, value));
export const field = (name, input) => el("label", {}, name, input);

export function choice(options, properties = {}) {
  return el("select", properties, options.map(([value, text]) => el("option", { value }, text)));
}
