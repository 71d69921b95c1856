// The bar at the foot: the sources, the outputs and the store.

import { byId, el, fillOnChange } from "./dom.js";
import { state } from "./server.js";
import { clock, metres, seconds } from "./words.js";

const SOURCE_WORDS = { receiving: "receiving", waiting: "waiting for data", none: "none", ended: "replay ended", stuck: "not responding" };
const MOST_LAG_S = 10;
const MOST_DEAD_SHARE = 0.02;

const chip = (look, name, text, title = "") => el(`span.chip.${look}`, { title }, el("b", {}, name), text);
const judged = (isGood) => (isGood ? "good" : "bad");

export function showHealth() {
  const { health, silenced, now } = state.live;
  const hasFewDead = health.dead_channels <= MOST_DEAD_SHARE * health.channels;
  fillOnChange(byId("health"), [health, silenced.length, now], () => [
    health.fibres.map(fibreChip),
    chip(judged(health.lag_s < MOST_LAG_S), "Lag", `${Math.round(health.lag_s)} s`),
    chip(judged(hasFewDead), "Dead channels", `${health.dead_channels} of ${health.channels.toLocaleString("en")}`),
    health.outputs.map(outputChip),
    health.store && chip("bad", "Store", health.store),
    silenced.length > 0 && el("a.chip.silenced", { href: "#works" }, el("b", {}, "Under works"), String(silenced.length)),
    el("span.clock", {}, now && `${clock(seconds(now), true)} ${state.site.timezone}`),
  ]);
}

function fibreChip(fibre) {
  const say = (look, text) => chip(look, fibre.name ?? "Source", text, fibre.trouble);
  const silentS = Math.round(fibre.silent_s);
  if (fibre.source !== "receiving") return say("bad", SOURCE_WORDS[fibre.source] ?? `silent for ${silentS} s`);
  if (fibre.unwatched_m > 0) return say("bad", `${metres(fibre.unwatched_m)} not watched`);
  return fibre.overdue ? say("late", `no data for ${silentS} s`) : say("good", SOURCE_WORDS.receiving);
}

function outputChip({ name, error, waiting, rejected }) {
  const words = [error ? `down, ${waiting} waiting` : "up", rejected > 0 && `${rejected} rejected`];
  return chip(judged(!error && !rejected), name, words.filter(Boolean).join(", "), error ?? "");
}
