// The strip that is always in sight: for each fibre, what is watched, and where its alarms are.

import { byId, el, fillOnChange } from "./dom.js";
import { LINE_STATES, describe, isOn, liveLink, stretchesOf } from "./fibres.js";
import { state } from "./server.js";
import { SEVERITY_COLOURS, nameOf, placeOf, soughtAt, worstFirst } from "./words.js";

export function showStrip() {
  const { line, alarms } = state.live;
  const facts = [line, alarms.map((alarm) => [alarm.id, alarm.revision]), state.live.edition];
  fillOnChange(byId("strip"), facts, () => [el("div.lines", {}, state.site.fibres.map(lineOf)), lineLegend()]);
}

export function lineLegend() {
  const present = new Set(state.live.line.flatMap(({ stretches }) => stretches.map((stretch) => stretch.state)));
  const entry = ([key, { name, colour }]) => present.has(key) && el("span", {}, el(`i.swatch.${key}`, { style: { "--colour": colour } }), name);
  return el("span.legend", {}, Object.entries(LINE_STATES).map(entry));
}

function lineOf(fibre) {
  const stretches = stretchesOf(fibre);
  if (!stretches.length) return null;
  const fromM = stretches[0].from_m;
  const lengthM = stretches.at(-1).to_m - fromM;
  const share = (metres) => `${Math.min(100, Math.max(0, (100 * metres) / lengthM))}%`;

  function part(stretch) {
    const title = describe(fibre, stretch);
    const href = liveLink(fibre.name, (stretch.from_m + stretch.to_m) / 2);
    const edges = { left: share(stretch.from_m - fromM), width: share(stretch.to_m - stretch.from_m) };
    const style = { ...edges, "--colour": LINE_STATES[stretch.state].colour };
    return el(`a.stretch.${stretch.state}`, { href, title, ariaLabel: title, tabIndex: stretch.state === "watched" ? -1 : 0, style });
  }

  function mark(alarm) {
    const style = { left: share(soughtAt(alarm) - fromM), "--colour": SEVERITY_COLOURS[alarm.severity] };
    const title = `${nameOf(alarm.class)}, ${placeOf(alarm)}`;
    return el(alarm.acknowledged ? "a.tick.answered" : "a.tick", { href: `#alarm/${alarm.id}`, title, tabIndex: -1, style });
  }

  const alarms = state.live.alarms.filter(isOn(fibre)).filter((alarm) => alarm.position_m !== null);
  const marks = alarms.toSorted(worstFirst).toReversed().map(mark);
  return [el("span.quiet", {}, fibre.name ?? "Fibre"), el("div.line", {}, stretches.map(part), marks)];
}
