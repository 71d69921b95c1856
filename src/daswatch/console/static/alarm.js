// One alarm, and the operator's answer to it.

import { unanswered } from "./alarm_list.js";
import { button, cells, el, fill, fillOnChange, oneAtATime, table, toast } from "./dom.js";
import { drawEvidence, drawScores } from "./evidence.js";
import { liveLink } from "./fibres.js";
import { api, canChange, request, state } from "./server.js";
import { badge, clock, isFault, lasting, metres, nameOf, placeOf, seconds, soughtAt, stateOf, swatch, verdictName } from "./words.js";
import { worksButtons } from "./works.js";

const ACCEPTABLE = ["cut", "changed", "implausible", "dead", "absent", "deaf"];
const RELOAD_MS = 1500;
const FRESH_MS = 1000; // nobody has taken in what has been on the screen for less than this
const DONE = { note: "Note saved", undo: "It is open again" };

export function alarmView(main, id) {
  const path = `alarms/${encodeURIComponent(id)}`;
  const draft = `note ${id}`; // its key in the tab's own storage
  const head = el("div.bar");
  const where = el("div.bar.quiet");
  const buttons = el("div.buttons");
  const pictures = el("div.card.evidence");
  const scores = el("div.card");
  const history = el("div.card");
  const note = el("input", {
    placeholder: "Note (N), sent with your next action; Enter saves it alone",
    maxLength: 2000,
    ariaLabel: "Note",
    value: sessionStorage.getItem(draft) ?? "",
    oninput: () => sessionStorage.setItem(draft, note.value),
    onkeydown: (event) => void (event.key === "Enter" && note.value && act("note")),
  });
  const actions = canChange() && el("div.card.actions", {}, note, buttons);
  fill(main, el("section.view.scroll", {}, head, where, actions, pictures, el("div.pair", {}, scores, history)));
  let alarm = null;
  let askedAt = 0;
  let overtaken = null; // the revision that was on the screen until it got worse or another person judged it, and when
  let queue = Promise.resolve();

  // Answers go out in order, each with the revision that the last one made.
  function act(action, name) {
    const text = note.value;
    note.value = "";
    sessionStorage.removeItem(draft);
    queue = queue.then(() => send(action, name, text));
  }

  async function send(action, name, text) {
    const revision = Date.now() - overtaken?.at < FRESH_MS ? overtaken.revision : alarm.revision;
    try {
      const answered = await api(path, { method: "POST", body: { action, note: text, revision, class: name } });
      alarm = { ...alarm, ...answered };
      toast(name ? `Corrected to ${name}` : DONE[action] ?? stateOf(alarm));
    } catch (error) {
      note.value = [text, note.value].filter(Boolean).join(" ");
      sessionStorage.setItem(draft, note.value);
      toast(error.message, true);
    }
    await load().catch(console.warn);
    overtaken = null;
  }

  const accept = oneAtATime(async () => {
    if (!confirm("Whatever is lost of this fibre, or deaf, will no longer be a fault. Accept it?")) return;
    await request("api/cover/accept", { method: "POST", body: { fibre: alarm.fibre } });
    toast("The fibre is being learnt anew");
  });

  // What can be said of the alarm as it now is, by key.
  function answers() {
    if (!alarm || !canChange()) return [];
    const canClose = !(alarm.ongoing && isFault(alarm));
    const classes = isFault(alarm) ? [] : Object.keys(state.site.classes);
    return [
      { key: "a", text: "Acknowledge", action: "acknowledge" },
      canClose && { key: "f", text: "False alarm", action: "false_alarm" },
      canClose && { key: "r", text: "Real, no action", action: "real" },
      alarm.acknowledged && { key: "u", text: "Undo", action: "undo" },
      ...classes.map((name, k) => ({ key: k < 9 ? String(k + 1) : "", text: nameOf(name), action: "correct", name })),
    ].filter(Boolean);
  }

  function drawButtons() {
    function draw({ key, text, action, name }) {
      const look = action === "acknowledge" ? "button.primary" : name === alarm.class ? "button.here" : "button";
      return button(look, { onclick: () => act(action, name) }, key && el("kbd", {}, key.toUpperCase()), text);
    }
    const corrections = answers().filter(({ name }) => name);
    const canAccept = alarm.ongoing && isFault(alarm) && ACCEPTABLE.includes(alarm.cause);
    return [
      answers().filter(({ name }) => !name).map(draw),
      canAccept && button("button", { onclick: accept }, "Accept the fibre as it now is"),
      corrections.length > 0 && el("div.buttons.wide", {}, el("span.quiet", {}, "It is"), corrections.map(draw)),
    ];
  }

  async function load() {
    askedAt = Date.now();
    const latest = await api(path);
    if (latest.revision < alarm?.revision) return;
    const hasNews = latest.judged_revision > alarm?.judged_revision || latest.asked_revision > alarm?.asked_revision;
    if (hasNews) overtaken = { revision: alarm.revision, at: Date.now() };
    alarm = latest;
    const facts = [placeOf(alarm), alarm.zone, clock(seconds(alarm.start), true), lasting(alarm)].filter(Boolean);
    fillOnChange(head, [facts, alarm.revision], () => [
      el("h1", {}, swatch(alarm.class), nameOf(alarm.class), badge(alarm.severity), el("span.state", {}, stateOf(alarm))),
      el("span.facts", {}, facts.join("  ·  ")),
    ]);
    fillOnChange(where, [coordinatesOf(alarm), alarm.revision], () => drawWhere(alarm));
    fillOnChange(buttons, [answers(), alarm.class, alarm.ongoing], drawButtons);
    fillOnChange(scores, [alarm.first_stage, alarm.second_stage, alarm.detail], () => drawScores(alarm));
    fillOnChange(history, alarm.history, () => drawHistory(alarm.history));
    const isPlaying = pictures.querySelector("audio")?.paused === false;
    if (!isPlaying) fillOnChange(pictures, alarm.evidence, () => drawEvidence(alarm, path));
  }

  // From an alarm that has been answered, the next is the first that has not.
  function step(by) {
    const { alarms } = state.live;
    const isAnswered = alarm?.acknowledged || !unanswered().some((one) => one.id === id);
    const waiting = by > 0 && isAnswered && unanswered().find((one) => one.id !== id);
    const next = waiting || alarms[alarms.findIndex((one) => one.id === id) + by];
    if (next) location.hash = `#alarm/${next.id}`;
  }

  function play() {
    const audio = pictures.querySelector("audio");
    if (audio?.paused) audio.play();
    else audio?.pause();
  }

  function commands() {
    const changing = answers().map(({ key, action, name }) => [key, { run: () => act(action, name), changes: true }]);
    return {
      ...Object.fromEntries(changing),
      j: { run: () => queue.then(() => step(1)), movesOn: true },
      k: { run: () => queue.then(() => step(-1)), movesOn: true },
      p: { run: play },
      n: { run: () => note.focus() },
    };
  }

  load().catch((error) => fill(pictures, el("p.empty", {}, nameOf(error.message))));
  return { commands, update: () => Date.now() - askedAt > RELOAD_MS && load().catch(console.warn) };
}

function coordinatesOf(alarm) {
  const point = (latitude, longitude) => latitude !== null && `${latitude.toFixed(5)}, ${longitude.toFixed(5)}`;
  const first = point(alarm.latitude, alarm.longitude);
  const last = point(alarm.end_latitude, alarm.end_longitude);
  if (isFault(alarm) || !last || first === last) return first ? `At ${first}` : "";
  return `${alarm.ongoing ? "Now" : "Last heard"} at ${last}${first ? `  ·  began at ${first}` : ""}`;
}

function drawWhere(alarm) {
  if (alarm.position_m === null) return [];
  const placeM = soughtAt(alarm);
  return [
    el("span.facts.coordinates", {}, coordinatesOf(alarm)),
    el("a.button", { href: `#map/${alarm.id}` }, "Show on map"),
    el("a.button", { href: liveLink(alarm.fibre, placeM) }, "Show live"),
    canChange() && !isFault(alarm) && worksButtons(alarm.fibre, placeM, [alarm.class]),
  ];
}

function drawHistory(revisions) {
  const hasOffsets = revisions.some((one) => one.offset_m !== null);

  function line(one) {
    const isNaming = ["renamed", "corrected"].includes(one.change);
    const verdict = one.change === "dismissed" && verdictName(one.verdict);
    const what = isNaming ? `${nameOf(one.change)} to ${one.class}` : verdict || nameOf(one.change);
    const offset = hasOffsets ? [one.offset_m !== null && metres(one.offset_m)] : [];
    return el("tr", {}, cells(clock(seconds(one.time)), what, ...offset, one.who, one.note));
  }

  const heads = ["Time", "What", ...(hasOffsets ? ["From cable"] : []), "Who", "Note"];
  return [el("h2", {}, "History"), table(heads, revisions.toReversed().map(line))];
}
