// The alarms that need attention, at the side. The monitor gives those that nobody has answered first.

import { byId, el, fillOnChange } from "./dom.js";
import { state } from "./server.js";
import { SEVERITY_COLOURS, badge, clock, lasting, nameOf, placeOf, seconds, stateOf } from "./words.js";

const MOST_LISTED = 100; // by the monitor
let known = new Set();

export const unanswered = () => (state.live?.alarms ?? []).filter((alarm) => !alarm.acknowledged);
export const askedBy = (alarm) => `${alarm.id} ${alarm.asked_revision}`;

export function showAlarms() {
  const { alarms } = state.live;
  const list = byId("alarms");
  const waiting = unanswered();
  const answered = alarms.filter((alarm) => alarm.acknowledged);
  fillOnChange(list, [alarms.map((alarm) => [alarm.id, alarm.revision]), location.hash], () => [
    !alarms.length && el("p.empty", {}, "Nothing needs attention."),
    waiting.map(card),
    answered.length > 0 && el("h3.quiet", {}, `Acknowledged, and still going on: ${answered.length}`),
    answered.map(card),
  ]);
  const cards = list.querySelectorAll("a.alarm");
  cards.forEach((node, k) => (node.querySelector(".lasting").textContent = lasting(alarms[k])));
  cards[waiting.findIndex((alarm) => !known.has(askedBy(alarm)))]?.scrollIntoView({ block: "nearest", inline: "nearest" });
  known = new Set(waiting.map(askedBy));

  const count = waiting.length >= MOST_LISTED ? `${MOST_LISTED}+` : waiting.length || "";
  byId("alarm-count").textContent = count;
  document.title = `${count && `(${count}) `}${state.site.name} · daswatch`;
}

function card(alarm) {
  const href = `#alarm/${alarm.id}`;
  const looks = ["a.alarm", alarm.acknowledged ? "answered" : alarm.ongoing && "urgent", location.hash === href && "here"];
  const where = [placeOf(alarm), alarm.position_m === null ? alarm.detail : alarm.zone].filter(Boolean).join(" · ");
  const when = el("span", {}, clock(seconds(alarm.start)), " · ", el("span.lasting"));
  return el(
    looks.filter(Boolean).join("."),
    { href, style: { "--colour": SEVERITY_COLOURS[alarm.severity] } },
    el("div.row", {}, el("strong", {}, nameOf(alarm.class)), badge(alarm.severity)),
    el("div", {}, where),
    el("div.row.quiet", {}, when, el("span", {}, stateOf(alarm))),
  );
}
