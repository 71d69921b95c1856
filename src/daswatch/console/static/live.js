// The live waterfall of one fibre, with its alarms and events.

import { choice, el, fill, oneAtATime } from "./dom.js";
import { fibreChoice, isShown, shownFibre } from "./fibres.js";
import { state } from "./server.js";
import { Waterfall, legend } from "./waterfall.js";
import { SEVERITY_COLOURS, isFault, worstFirst } from "./words.js";

const SPANS_S = [[60, "1 min"], [30, "30 s"], [120, "2 min"], [300, "5 min"], [600, "10 min"]];
const CLOSE_M = 200; // on each side of a place that is linked to
const EVENT_COLOUR = "#97a1b5";
const NOTICES = {
  none: "This fibre has no live source.",
  waiting: "Waiting for data.",
  ended: "The replay has ended.",
  silent: "No data is coming.",
  stuck: "This fibre is not being watched.",
};

export function liveView(main, place, fibreName) {
  if (fibreName) state.fibre = decodeURIComponent(fibreName);
  const load = oneAtATime(async () => {
    if (state.live?.fibre.some(isShown) && !document.hidden) await waterfall.load(true).catch(console.warn); // the frame says when the connection is lost
  });
  const waterfall = new Waterfall({
    source: () => ["api/waterfall", { fibre: shownFibre().name ?? "" }],
    fibre: shownFibre,
    onView: load,
    onPick: (row) => row.severity && (location.hash = `#alarm/${row.id}`),
  });
  const span = choice(SPANS_S, { ariaLabel: "Time shown", onchange: () => (waterfall.spanS = Number(span.value)) });
  const notice = el("p.notice", { hidden: true });
  const bar = el("div.bar", {}, el("h1", {}, "Live"), fibreChoice(), legend(), span, waterfall.tools);
  fill(main, el("section.view", {}, bar, notice, waterfall.node));

  function update() {
    const health = state.live.health.fibres.find(({ name }) => name === shownFibre().name);
    notice.hidden = !NOTICES[health.source];
    notice.textContent = `${NOTICES[health.source]} ${health.trouble}`;
    const ends = state.live.fibre.filter(isShown).flatMap((one) => [one.from_m - one.spacing_m / 2, one.to_m + one.spacing_m / 2]);
    if (ends.length) {
      waterfall.limit(Math.min(...ends), Math.max(...ends));
      if (place) waterfall.look(Number(place) - CLOSE_M, Number(place) + CLOSE_M);
      place = null;
    }
    const alarms = state.live.alarms.filter((alarm) => isShown(alarm) && alarm.position_m !== null);
    const raised = new Set(alarms.flatMap((alarm) => alarm.events));
    const events = state.live.events.filter((event) => isShown(event) && !raised.has(event.id));
    waterfall.tracks = [...alarms.toSorted(worstFirst).map(trackOf), ...events.map((row) => ({ row, colour: EVENT_COLOUR, dashed: true }))];
    load();
  }

  return { update, close: () => waterfall.close(), followsSite: true };
}

function trackOf(alarm) {
  const middleM = (alarm.position_m + alarm.end_position_m) / 2;
  const stretch = { position_m: middleM, end_position_m: middleM, width_m: alarm.end_position_m - alarm.position_m };
  return { row: isFault(alarm) ? { ...alarm, ...stretch } : alarm, colour: SEVERITY_COLOURS[alarm.severity], strong: !alarm.acknowledged };
}
