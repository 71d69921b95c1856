// Browsing recordings, and labelling them by dragging along a track.

import { api, canChange, choice, clock, el, fill, lasting, nameOf, placeOf, seconds, state, swatch, toast } from "./page.js";
import { Waterfall } from "./waterfall.js";

const iso = (time) => new Date(1000 * time).toISOString();

export function labelView(main) {
  let recordings = [], labels = [], queue = null, recording = null, end = 0, offered = null, chosen = "digging";
  const waterfall = new Waterfall({
    source: () => ["api/recordings/waterfall", { recording: recording.id, end_s: end }],
    onView: () => recording && busy(waterfall.load()),
    onPick: () => {},
    onDrag: canChange() ? drawn : null,
  });
  const picker = choice([], { ariaLabel: "Recording", onchange: () => open(recordings[picker.value]) });
  const slider = el("input", { type: "range", step: 1, ariaLabel: "Time", onchange: () => seek(Number(slider.value)) });
  const custom = el("input", { placeholder: "New class", size: 10, maxLength: 60, ariaLabel: "New class", onchange: () => custom.value.trim() && choose(custom.value.trim().toLowerCase()) });
  const [palette, doubts, listed, notice] = [el("div.buttons"), el("div.list.queue"), el("div.list.labels"), el("p.notice", {}, "Looking for recordings…")];
  const step = (text, share) => el("button", { onclick: () => seek(end + share * waterfall.spanS) }, text);
  fill(main, el("section.view", {},
    el("div.bar", {}, el("h1", {}, "Label"), picker, el("span.group", {}, step("Earlier", -0.75), slider, step("Later", 0.75)), waterfall.tools),
    canChange() && palette, notice,
    el("div.split", {}, waterfall.node, el("div.side", {},
      el("h2", {}, "Least sure"), doubts, el("h2.row", {}, "Labels", el("a", { href: "api/labels.csv" }, "Download")), listed))));
  const names = () => [...new Set([...Object.keys(state.site.classes), "background", chosen])];

  async function busy(work) {
    waterfall.node.classList.add("busy");
    await work.finally(() => waterfall.node.classList.remove("busy"));
  }

  function choose(name) {
    chosen = name;
    const button = (one, k) => el(one === chosen ? "button.here" : "button", { onclick: () => choose(one) }, k < 9 && el("kbd", {}, k + 1), swatch(one), nameOf(one));
    const hint = offered ? "Enter gives the dashed track this class." : chosen === "background" ? "Drag a box over a stretch with no threat." : "Drag along a track. Shift-drag pans.";
    fill(palette, names().map(button), custom, offered && el("button.primary", { onclick: () => add(offered) }, `Label it ${chosen}`), el("span.quiet", {}, hint));
  }

  function open(one, time = seconds(one.start) + waterfall.spanS) {
    recording = one;
    picker.value = recordings.indexOf(one);
    Object.assign(slider, { min: Math.min(seconds(one.start) + waterfall.spanS, seconds(one.end)), max: Math.ceil(seconds(one.end)) });
    waterfall.limit(one.from_m - one.spacing_m / 2, one.to_m + one.spacing_m / 2);
    seek(time);
  }

  function seek(time) {
    slider.value = end = Math.min(Math.max(time, Number(slider.min)), Number(slider.max));
    waterfall.look(...waterfall.view);
    show();
  }

  function visit(row, one) {
    open(one, seconds(row.start) + waterfall.spanS * 0.8);
    waterfall.look(row.position_m - 250, row.position_m + 250);
  }

  function drawn(from, to) {
    const track = { start: iso(from.time), end: iso(to.time), position_m: from.place, end_position_m: to.place };
    const middle = (from.place + to.place) / 2;
    add(chosen === "background" ? { ...track, position_m: middle, end_position_m: middle, width_m: Math.max(20, Math.abs(to.place - from.place)) } : track);
  }

  async function add(track) {
    const { start, end, position_m, end_position_m } = track;
    const width_m = chosen === "background" ? Math.max(track.width_m, track === offered ? 50 : 0) : null;
    labels.push(await api("labels", { method: "POST", body: { recording: recording.id, class: chosen, start, end, position_m, end_position_m, width_m } }));
    toast(`Labelled ${chosen}`);
    if (track === offered) offer((queue = queue.filter((row) => row !== offered))[0]);
    show();
  }

  async function remove(label) {
    await api(`labels/${label.id}`, { method: "DELETE" });
    labels = labels.filter((one) => one !== label);
    show();
  }

  function offer(row) {
    offered = row;
    choose(row?.class ?? chosen);
    if (row) visit(row, recordings.find((one) => one.id === row.recording));
  }

  function show() {
    const here = labels.filter((row) => recording && row.start < recording.end && row.end > recording.start);
    const item = (row, onclick) => el(row === offered ? "button.item.here" : "button.item", { onclick },
      el("span", {}, swatch(row.class), nameOf(row.class), row.score && el("span.quiet", {}, ` ${row.score.toFixed(2)}`)),
      el("span.quiet", {}, `${clock(seconds(row.start))} · ${lasting(row)} · ${placeOf(row)}`));
    const nothing = (text) => el("p.quiet", {}, text);
    fill(doubts, queue?.length ? queue.map((row) => item(row, () => offer(row))) : nothing(queue ? "Nothing is in doubt." : "Looking…"));
    fill(listed, here.length ? here.slice(-300).reverse().map((row) => el("div.row", {},
      item(row, () => visit(row, recording)), row.id && canChange() && el("button.remove", { ariaLabel: "Delete label", onclick: () => remove(row) }, "×"))) : nothing("None in this recording yet."));
    waterfall.tracks = [...here.map((row) => ({ row, strong: true })), ...(offered?.recording === recording?.id && offered ? [{ row: offered, dashed: true, text: `${nameOf(offered.class)}?` }] : [])];
    waterfall.draw();
  }

  async function start() {
    choose(chosen);
    const shelf = await api("recordings");
    recordings = shelf.recordings;
    notice.hidden = recordings.length && !shelf.problems.length;
    notice.textContent = shelf.problems.length ? `Skipped ${shelf.problems[0]}` : "There are no recordings. Name a folder of them as recordings, under [console] in the site file.";
    fill(picker, recordings.map((one, k) => el("option", { value: k }, `${clock(seconds(one.start), true)} · ${lasting(one)} · ${one.name}`)));
    if (recordings.length) open(recordings.at(-1));
    labels = await api("labels");
    show();
    await new Promise((resolve) => setTimeout(resolve, 400)); // the picture is asked for first
    queue = recordings.length ? await api("queue") : [];
    show();
  }

  function key(name) {
    if (name === "enter" && offered && canChange()) return add(offered);
    return /^[1-9]$/.test(name) && names()[name - 1] && (choose(names()[name - 1]) ?? true);
  }

  start();
  return { key, close: () => waterfall.close() };
}
