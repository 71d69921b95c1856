// The frame around every view, and the link to the monitor.

import { alarmView } from "./alarm.js";
import { showAlarms } from "./alarm_list.js";
import { byId, el, fill, toast } from "./dom.js";
import { showHealth } from "./health.js";
import { historyView } from "./history.js";
import { listenForKeys } from "./keys.js";
import { labelView } from "./label.js";
import { liveView } from "./live.js";
import { mapView } from "./map.js";
import { modelView } from "./model.js";
import { api, request, state } from "./server.js";
import { soundIfDue } from "./sound.js";
import { showStrip } from "./strip.js";
import { clock } from "./words.js";
import { worksView } from "./works.js";

// A view is given the parts of the address after its name. It may return `update`, `close`, `commands` and `followsSite`.
const VIEWS = { live: liveView, map: mapView, works: worksView, history: historyView, label: labelView, model: modelView, alarm: alarmView };
const POLL_MS = 400;
const LOST_MS = 3000;
const WATCH_MS = 200;

let view = {};
let heardAt = Date.now();

function route() {
  const [name, ...parts] = location.hash.slice(1).split("/");
  const known = Object.hasOwn(VIEWS, name) ? name : "live";
  view.close?.();
  view = VIEWS[known](document.querySelector("main"), ...parts);
  document.querySelectorAll("nav a").forEach((link) => link.classList.toggle("here", link.hash === `#${known}`));
  if (state.live) show();
}

function show() {
  showAlarms();
  showStrip();
  showHealth();
  view.update?.();
}

function showSite() {
  const { name, user } = state.site;
  byId("site-name").textContent = name;
  byId("sign-out").textContent = `${user.name}${user.role === "viewer" ? " (viewer)" : ""} · Sign out`;
}

// This runs apart from the polling, so that a request that hangs cannot hide a lost connection.
function watch() {
  const isLost = Date.now() - heardAt > LOST_MS || state.isSignedOut || state.live?.health.source === "stuck";
  const banner = byId("lost");
  const cause = state.isSignedOut ? "This screen has been signed out" : "Connection lost";
  const text = `${cause}: the fibre is not being shown. Last heard at ${clock(heardAt / 1000)}. `;
  document.body.classList.toggle("lost", isLost);
  banner.hidden = !isLost;
  if (isLost && !banner.textContent.startsWith(text)) {
    fill(banner, text, state.isSignedOut && el("a", { href: `sign-in${location.hash}` }, "Sign in again"));
  }
  soundIfDue(isLost);
}

async function poll() {
  try {
    const live = await api("live", { timeout: LOST_MS });
    const hasBeenAway = Date.now() - heardAt > LOST_MS; // a monitor that was restarted counts its editions anew
    const isCurrent = state.live?.edition === live.edition && !hasBeenAway;
    const site = isCurrent ? state.site : await api("site", { timeout: LOST_MS });
    const isEdited = site !== state.site && JSON.stringify(site) !== JSON.stringify(state.site);
    Object.assign(state, { site, live });
    heardAt = Date.now();
    if (isEdited) showSite();
    if (isEdited && view.followsSite) route();
    else show();
  } catch (error) {
    console.warn(error);
  }
  setTimeout(poll, POLL_MS);
}

// A screen that is switched on before the monitor answers must come to life when it does.
async function start() {
  try {
    state.site = await api("site", { timeout: LOST_MS });
  } catch (error) {
    byId("lost").hidden = false;
    byId("lost").textContent = error.message;
    if (state.isSignedOut) location.replace(`sign-in${location.hash}`);
    else setTimeout(start, LOST_MS);
    return;
  }
  heardAt = Date.now();
  showSite();
  addEventListener("hashchange", route);
  listenForKeys(() => view.commands?.() ?? {});
  route();
  poll();
  setInterval(watch, WATCH_MS);
}

byId("sign-out").onclick = () => request("sign-out", { method: "POST" }).then(() => location.replace("sign-in"));
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  toast(event.reason.message, true);
});
start();
