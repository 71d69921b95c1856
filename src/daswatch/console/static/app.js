// The frame around every view: the alarm list with its sound, the health bar, and the link to the monitor.

import { alarmView } from "./alarm.js";
import { historyView } from "./history.js";
import { labelView } from "./label.js";
import { liveView } from "./live.js";
import { mapView } from "./map.js";
import { modelView } from "./model.js";
import { SEVERITY_COLOURS, api, badge, clock, el, fillOnChange, lasting, metres, nameOf, placeOf, request, seconds, state, stateOf, toast } from "./page.js";

const VIEWS = { live: liveView, map: mapView, history: historyView, label: labelView, model: modelView, alarm: alarmView };
const POLL_MS = 400, LOST_MS = 3000, BEEP_MS = 4000;
const byId = (id) => document.getElementById(id);
const audio = new AudioContext();
let view = {}, heard = Date.now(), beeped = 0, sounded = new Set(), muted = false;

function route() {
  const [name, argument] = location.hash.slice(1).split("/");
  const known = Object.hasOwn(VIEWS, name) ? name : "live";
  view.close?.();
  view = VIEWS[known](document.querySelector("main"), argument);
  document.querySelectorAll("nav a").forEach((link) => link.classList.toggle("here", link.hash === `#${known}`));
  if (state.live) show();
}

function alarmCard(alarm) {
  const urgent = !alarm.acknowledged && alarm.ongoing;
  const card = el(
    `a.alarm.${urgent ? "urgent" : ""}.${location.hash === `#alarm/${alarm.id}` ? "here" : ""}`,
    { href: `#alarm/${alarm.id}`, style: { "--colour": SEVERITY_COLOURS[alarm.severity] } },
  );
  card.append(
    el("div.row", {}, el("strong", {}, nameOf(alarm.class)), badge(alarm.severity)),
    el("div", {}, [placeOf(alarm), alarm.position_m === null ? alarm.detail : alarm.zone].filter(Boolean).join(" · ")),
    el("div.row.quiet", {}, el("span", {}, clock(seconds(alarm.start)), " · ", el("span.lasting")), el("span", {}, stateOf(alarm))),
  );
  return card;
}

function worksLine(works) {
  const place = [works.fibre, `${metres(works.from_m)} to ${metres(works.to_m)}`].filter(Boolean).join(", ");
  return `${place}: ${works.classes.join(", ")} until ${clock(seconds(works.end), true)} (${works.title})`;
}

function showHealth(health) {
  const { silenced } = state.live;
  const chip = (good, name, text, title = "") => el(`span.chip.${good ? "good" : "bad"}`, { title }, el("b", {}, name), text);
  const sources = { receiving: "receiving", waiting: "waiting for data", none: "none", ended: "replay ended", stuck: "not responding" };
  const fibreChip = (fibre) => {
    const blind = fibre.source === "receiving" && fibre.unwatched_m > 0;
    const said = blind ? `${metres(fibre.unwatched_m)} not watched` : sources[fibre.source] ?? `silent for ${Math.round(fibre.silent_s)} s`;
    return chip(fibre.source === "receiving" && !blind, fibre.name ?? "Source", said, fibre.trouble);
  };
  const fillers = () => [
    health.fibres.map(fibreChip),
    chip(health.lag_s < 10, "Lag", `${Math.round(health.lag_s)} s`),
    chip(health.dead_channels <= health.channels / 50, "Dead channels", `${health.dead_channels} of ${health.channels.toLocaleString("en")}`),
    health.outputs.map((output) => {
      const said = (output.error ? `down, ${output.waiting} waiting` : "up") + (output.rejected ? `, ${output.rejected} rejected` : "");
      return chip(!output.error && !output.rejected, output.name, said, output.error ?? "");
    }),
    health.store && chip(false, "Store", health.store),
    silenced.length > 0 && el("span.chip.silenced", { title: silenced.map(worksLine).join("\n") }, el("b", {}, "Under works"), silenced.length === 1 ? worksLine(silenced[0]) : `${silenced.length} stretches`),
    el("span.clock", {}, state.live.now ? `${clock(seconds(state.live.now), true)} ${state.site.timezone}` : ""),
  ];
  fillOnChange(byId("health"), [health, silenced, state.live.now], fillers);
}

function show() {
  const { alarms, health } = state.live;
  const facts = alarms.map((alarm) => [alarm.id, alarm.revision]);
  fillOnChange(byId("alarms"), [facts, location.hash], () => (alarms.length ? alarms.map(alarmCard) : el("p.empty", {}, "Nothing needs attention.")));
  byId("alarms").querySelectorAll(".lasting").forEach((node, k) => (node.textContent = lasting(alarms[k])));
  byId("alarm-count").textContent = alarms.length || "";
  const unseen = alarms.filter((alarm) => !alarm.acknowledged).length;
  document.title = `${unseen ? `(${unseen}) ` : ""}${state.site.name} · daswatch`;
  showHealth(health);
  view.update?.();
}

const askedBy = (alarm) => `${alarm.id} ${alarm.asked_revision}`;

function beep(pitches) {
  pitches.forEach((frequency, k) => {
    const tone = new OscillatorNode(audio, { type: "triangle", frequency });
    tone.connect(new GainNode(audio, { gain: 0.25 })).connect(audio.destination);
    tone.start(audio.currentTime + 0.17 * k);
    tone.stop(audio.currentTime + 0.17 * k + 0.13);
  });
}

// This runs apart from the polling, so that a request that hangs cannot hide a lost connection.
function watch() {
  const lost = Date.now() - heard > LOST_MS || state.live?.health.source === "stuck";
  document.body.classList.toggle("lost", lost);
  byId("lost").hidden = !lost;
  byId("lost").textContent = `Connection lost: the fibre is not being shown. Last heard at ${clock(heard / 1000)}.`;
  const unseen = (state.live?.alarms ?? []).filter((alarm) => !alarm.acknowledged);
  const due = Date.now() - beeped > BEEP_MS && (lost || unseen.length);
  const audible = !muted && audio.state === "running";
  if (audible && (due || unseen.some((alarm) => !sounded.has(askedBy(alarm))))) {
    beep(lost ? [330, 220] : unseen[0].severity === "low" ? [660] : [880, 660, 880]);
    [beeped, sounded] = [Date.now(), new Set(unseen.map(askedBy))];
  }
  byId("sound").textContent = audible ? "Sound on" : "Sound off";
  byId("sound").classList.toggle("warn", !audible);
}

async function poll() {
  try {
    const [before, live] = [state.live, await api("live", { timeout: LOST_MS })];
    const site = before?.edition === live.edition ? state.site : await api("site");
    const isEdited = JSON.stringify(site) !== JSON.stringify(state.site);
    [state.site, state.live, heard] = [site, live, Date.now()];
    byId("site-name").textContent = site.name;
    if (isEdited && !["alarm", "label", "model"].some((name) => location.hash.startsWith(`#${name}`))) route(); // those hold drafts
    show();
  } catch (error) {
    console.warn(error);
  }
  setTimeout(poll, POLL_MS);
}

state.site = await api("site");
byId("site-name").textContent = state.site.name;
byId("sign-out").textContent = state.site.user.name + (state.site.user.role === "viewer" ? " (viewer)" : "") + " · Sign out";
byId("sign-out").onclick = () => request("sign-out", { method: "POST" }).then(() => location.replace("sign-in"));
byId("sound").onclick = () => (muted = audio.state === "running" && !muted);
addEventListener("click", () => audio.resume()); // browsers allow sound only after a click
addEventListener("hashchange", route);
addEventListener("unhandledrejection", (event) => toast(event.reason.message, true));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") event.target.blur?.();
  const typing = event.target.matches("input, textarea, select");
  if (!typing && !event.ctrlKey && !event.metaKey && !event.altKey && !event.repeat && view.key?.(event.key.toLowerCase())) event.preventDefault();
});
route();
poll();
setInterval(watch, 200);
