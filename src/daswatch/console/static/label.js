// Browsing recordings, and labelling them by dragging along a track.

import { button, choice, el, fill, oneAtATime, toast } from "./dom.js";
import { fibreNamed } from "./fibres.js";
import { api, canChange, state } from "./server.js";
import { Waterfall } from "./waterfall.js";
import { clock, colourOf, iso, lasting, nameOf, placeOf, seconds, swatch } from "./words.js";

const BACKGROUND = "background";
const SHORTEST_S = 1; // a shorter drag is a slip of the mouse
const NARROWEST_BOX_M = 20;
const OFFERED_BOX_M = 50;
const CLOSE_M = 250; // on each side of a track that is visited
const QUEUE_LENGTH = 60;
const MOST_LISTED = 300;
const PICTURE_FIRST_MS = 400; // one process reads the recordings, and the queue takes it a long time

export function labelView(main) {
  let recordings = [];
  let labels = [];
  let queue = null;
  let recording = null;
  let endS = 0;
  let offered = null;
  let chosen = "digging";
  const skipped = new Set();
  const waterfall = new Waterfall({
    source: () => ["api/recordings/waterfall", { recording: recording.id, end_s: endS }],
    fibre: () => (state.site.fibres.length === 1 || recording?.fibre ? fibreNamed(recording?.fibre) : null),
    onView: () => recording && showBusy(waterfall.load()),
    onDrag: canChange() ? addDrawn : null,
  });
  const picker = choice([], { ariaLabel: "Recording", onchange: () => open(recordings[picker.value]) });
  const slider = el("input", { type: "range", step: 1, ariaLabel: "Time", onchange: () => seek(Number(slider.value)) });
  const custom = el("input", { placeholder: "New class", size: 10, maxLength: 60, ariaLabel: "New class", onchange: chooseNew });
  const palette = el("div.buttons");
  const doubts = el("div.list.queue");
  const listed = el("div.list.labels");
  const notice = el("p.notice", {}, "Looking for recordings…");
  const step = (text, share) => el("button", { onclick: () => seek(endS + share * waterfall.spanS) }, text);
  const download = el("a", { href: "api/labels.csv" }, "Download");
  const side = el("div.side", {}, el("h2", {}, "Least sure"), doubts, el("h2.row", {}, "Labels", download), listed);
  const times = el("span.group", {}, step("Earlier", -0.75), slider, step("Later", 0.75));
  const bar = el("div.bar", {}, el("h1", {}, "Label"), picker, times, waterfall.tools);
  fill(main, el("section.view", {}, bar, canChange() && palette, notice, el("div.split", {}, waterfall.node, side)));

  const names = () => [...new Set([...Object.keys(state.site.classes), BACKGROUND, ...labels.map((row) => row.class), chosen])];
  const keyOf = (row) => `${row.recording} ${row.id}`;

  async function showBusy(work) {
    waterfall.node.classList.add("busy");
    await work.finally(() => waterfall.node.classList.remove("busy"));
  }

  function chooseNew() {
    const name = custom.value.trim().toLowerCase();
    if (state.site.faults.includes(name.replaceAll(/\W+/g, "_"))) toast(`${name} is the name of a fault, which no model learns.`, true);
    else if (name) choose(name);
  }

  function choose(name) {
    chosen = name;
    const pick = (one, k) => el(one === chosen ? "button.here" : "button", { onclick: () => pickWithMouse(one) }, k < 9 && el("kbd", {}, k + 1), swatch(one), nameOf(one));
    const dragging = chosen === BACKGROUND ? "Drag a box over a stretch with no threat." : "Drag along a track. Shift-drag pans, and Esc cancels.";
    fill(
      palette,
      names().map(pick),
      custom,
      offered && button("button.primary", { identity: "take", onclick: takeOffer }, `Label it ${chosen}`),
      offered && button("button", { onclick: skip }, el("kbd", {}, "S"), "Skip"),
      el("span.quiet", {}, offered ? "Enter gives the dashed track this class." : dragging),
    );
  }

  // The focus goes to the picture, where Enter takes the offer.
  function pickWithMouse(name) {
    choose(name);
    if (offered) waterfall.canvas.focus();
  }

  function open(one, timeS = seconds(one.start) + waterfall.spanS) {
    recording = one;
    picker.value = recordings.indexOf(one);
    slider.min = Math.min(seconds(one.start) + waterfall.spanS, seconds(one.end));
    slider.max = Math.ceil(seconds(one.end));
    waterfall.limit(one.from_m - one.spacing_m / 2, one.to_m + one.spacing_m / 2);
    seek(timeS);
  }

  function seek(timeS) {
    endS = Math.min(Math.max(timeS, Number(slider.min)), Number(slider.max));
    slider.value = endS;
    waterfall.look(...waterfall.view);
    show();
  }

  async function visit(row) {
    const holds = (one) => one.id === row.recording && seconds(one.end) >= seconds(row.end) - 1;
    if (!recordings.some(holds)) await listRecordings();
    const home = recordings.find((one) => one.id === row.recording);
    if (!home) return toast("Its recording has been deleted.", true);
    open(home, seconds(row.start) + 0.8 * waterfall.spanS);
    waterfall.look(row.position_m - CLOSE_M, row.position_m + CLOSE_M);
  }

  function addDrawn(from, to) {
    if (to.time - from.time < SHORTEST_S) return toast("That was too short to be a label.", true);
    const times = { start: iso(from.time), end: iso(to.time) };
    if (chosen !== BACKGROUND) return add(recording.id, { ...times, position_m: from.place, end_position_m: to.place });
    const middleM = (from.place + to.place) / 2;
    const widthM = Math.max(NARROWEST_BOX_M, Math.abs(to.place - from.place));
    return add(recording.id, { ...times, position_m: middleM, end_position_m: middleM, width_m: widthM });
  }

  const takeOffer = oneAtATime(async () => {
    const { start, end, position_m, end_position_m, width_m } = offered;
    const widthM = chosen === BACKGROUND ? Math.max(width_m, OFFERED_BOX_M) : null;
    await add(offered.recording, { start, end, position_m, end_position_m, width_m: widthM });
  });

  async function add(home, track) {
    const label = await api("labels", { method: "POST", body: { recording: home, class: chosen, ...track } });
    toast(label.kept ? `Labelled ${label.class}` : `Labelled ${label.class}. It is too large for its samples to be kept.`);
    await refresh();
  }

  async function remove(label) {
    await api(`labels/${label.id}`, { method: "DELETE" });
    await refresh();
  }

  async function refresh() {
    labels = await api("labels");
    show();
    if (queue) await refillQueue();
    if (offered && !queue.some((row) => keyOf(row) === keyOf(offered))) offerNext();
    choose(chosen);
    show();
  }

  async function refillQueue() {
    queue = await api("queue", { query: { again: true, limit: QUEUE_LENGTH + skipped.size } });
  }

  async function skip() {
    skipped.add(keyOf(offered));
    if (queue.every((row) => skipped.has(keyOf(row)))) await refillQueue();
    offerNext();
  }

  function offerNext() {
    offer(queue.find((row) => !skipped.has(keyOf(row))) ?? null);
  }

  function offer(row) {
    offered = row;
    choose(row?.class ?? chosen);
    show();
    if (!palette.contains(document.activeElement)) waterfall.canvas.focus();
    if (row) visit(row);
  }

  function item(row, onclick) {
    const isOffered = offered && keyOf(row) === keyOf(offered);
    const about = [clock(seconds(row.start), true), lasting(row), placeOf(row)].join(" · ");
    const title = el("span", {}, swatch(row.class), nameOf(row.class), row.score && el("span.quiet", {}, ` ${row.score.toFixed(2)}`));
    const look = isOffered ? "here" : skipped.has(keyOf(row)) ? "skipped" : "";
    return el(`button.item.${look}`, { onclick, disabled: !onclick }, title, el("span.quiet", {}, about));
  }

  function labelLine(row) {
    const removal = { ariaLabel: "Delete label", identity: `delete ${row.id}`, onclick: () => remove(row) };
    return el("div.row", {}, item(row, row.recording && (() => visit(row))), row.id && canChange() && button("button.remove", removal, "×"));
  }

  function show() {
    const nothing = (text) => el("p.quiet", {}, text);
    const here = labels.filter((row) => recording && row.recording === recording.id);
    const homeless = labels.filter((row) => !row.recording);
    const lost = homeless.filter((row) => !row.kept).length;
    const fate = lost ? `${lost} of them have no samples kept, and teach nothing.` : "Their samples are kept, and still teach.";
    fill(doubts, queue?.length ? queue.map((row) => item(row, () => offer(row))) : nothing(queue ? "Nothing is in doubt." : "Looking…"));
    fill(
      listed,
      here.length ? here.slice(-MOST_LISTED).toReversed().map(labelLine) : nothing("None in this recording yet."),
      homeless.length > 0 && [nothing(`The recordings of these are gone. ${fate}`), homeless.slice(-MOST_LISTED).toReversed().map(labelLine)],
    );
    const offers = offered && offered.recording === recording?.id ? [offered] : [];
    waterfall.tracks = [
      ...offers.map((row) => ({ row, colour: colourOf(row.class), dashed: true, text: `${nameOf(row.class)}?` })),
      ...here.map((row) => ({ row, colour: colourOf(row.class), strong: true })),
    ];
    waterfall.draw();
  }

  async function listRecordings() {
    const shelf = await api("recordings");
    const name = (one) => [one.fibre, clock(seconds(one.start), true), lasting(one), one.name].filter(Boolean).join(" · ");
    recordings = shelf.recordings;
    fill(picker, recordings.map((one, k) => el("option", { value: k }, name(one))));
    return shelf.problems.map((problem) => `Skipped ${problem}`);
  }

  async function start() {
    choose(chosen);
    const problems = await listRecordings().catch((error) => [nameOf(error.message)]);
    if (recordings.length) open(recordings.at(-1));
    else if (!problems.length) problems.push("There are no recordings. Name a folder of them as recordings, under [console] in the site file.");
    await refresh();
    problems.push(...(await api("labels/problems")).map((problem) => `Left out: ${problem}`));
    notice.hidden = !problems.length;
    notice.textContent = problems.length > 1 ? `${problems[0]} (and ${problems.length - 1} more)` : problems[0];
    notice.title = problems.join("\n");
    await new Promise((resolve) => setTimeout(resolve, PICTURE_FIRST_MS));
    queue = recordings.length ? await api("queue") : [];
    show();
  }

  function commands() {
    const choices = names().slice(0, 9).map((name, k) => [k + 1, { run: () => choose(name) }]);
    const offers = offered && canChange() ? { enter: { run: takeOffer }, s: { run: skip } } : {};
    return { ...Object.fromEntries(choices), ...offers, escape: { run: () => waterfall.cancelDrag() } };
  }

  start();
  return { commands, close: () => waterfall.close() };
}
