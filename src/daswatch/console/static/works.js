// Planned works and shelved spots: the form that adds one, and the list in which they are ended.

import { button, cells, choice, el, field, fill, fillOnChange, oneAtATime, table, toast } from "./dom.js";
import { fibreNamed, placeName, stretchName } from "./fibres.js";
import { api, canChange, state } from "./server.js";
import { clock, iso, nameOf, post, seconds } from "./words.js";

const REACH_M = 30; // on each side of a spot, which is about as far as one source's alarms scatter
const HOURS = [[1, "1 hour"], [4, "4 hours"], [8, "8 hours"], [12, "12 hours"], [24, "1 day"], [72, "3 days"], [168, "1 week"]];

// The two buttons that silence a place. Only `classes` are ticked at first, so that nothing else is silenced by a slip.
export function worksButtons(fibreName, placeM, classes = []) {
  const open = (shelved) => () => openForm({ fibreName, placeM, classes, shelved });
  return [button("button", { onclick: open(true) }, "Shelve this spot"), button("button", { onclick: open(false) }, "Add works here")];
}

function openForm({ fibreName, placeM = null, classes = [], shelved = false }) {
  const names = state.site.fibres.map(({ name }) => [name ?? "", name]);
  const fibre = choice(names, { value: fibreNamed(fibreName).name ?? "" });
  const [from, to] = [-REACH_M, REACH_M].map((asideM) => {
    const value = placeM === null ? "" : Math.max(Math.min(0, placeM), Math.round(placeM + asideM));
    return el("input", { type: "number", step: "any", required: true, value });
  });
  const boxes = Object.keys(state.site.classes).map((value) => el("input", { type: "checkbox", value, checked: classes.includes(value) }));
  const reason = el("input", { required: true, maxLength: 500, autofocus: true });
  const hours = choice(HOURS, { value: 8 });
  const posts = el("p.quiet");
  const problem = el("p.problem", { role: "alert" });

  function showPosts() {
    const chosen = fibreNamed(fibre.value);
    posts.textContent = chosen.posts && from.value && to.value ? [from, to].map((end) => placeName(chosen, end.valueAsNumber)).join(" to ") : "";
  }

  const send = oneAtATime(async () => {
    const nowS = state.live.works_now ? seconds(state.live.works_now) : Date.now() / 1000;
    const place = { fibre: fibre.value || null, from_m: from.valueAsNumber, to_m: to.valueAsNumber };
    const ticked = boxes.filter((box) => box.checked).map((box) => box.value);
    try {
      if (!ticked.length) throw new Error("Tick the classes that are to raise no alarm.");
      const body = { ...place, classes: ticked, reason: reason.value, end: iso(nowS + 3600 * hours.value), shelved };
      await api("works", { method: "POST", body });
    } catch (error) {
      problem.textContent = error.message;
      return;
    }
    dialog.close();
    toast(shelved ? "The spot is shelved" : "The works are in force");
  });

  function onsubmit(event) {
    event.preventDefault();
    send();
  }

  const title = shelved ? "Shelve a spot" : "Add planned works";
  const form = el(
    "form.stack",
    { onsubmit, oninput: showPosts },
    el("h2", {}, title),
    el("div.filters", {}, names.length > 1 && field("On fibre", fibre), field("From, m", from), field("To, m", to), field("For", hours)),
    posts,
    el("fieldset.buttons", {}, el("legend.quiet", {}, "These raise no alarm there"), boxes.map((box) => el("label.inline", {}, box, nameOf(box.value)))),
    field("Reason", reason),
    el("p.quiet", {}, "Faults and other classes still alarm. So do these, once the time is up."),
    problem,
    el("div.buttons", {}, el("button.primary", {}, shelved ? "Shelve it" : "Add them"), button("button", { onclick: () => dialog.close() }, "Cancel")),
  );
  const dialog = el("dialog", { ariaLabel: title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  showPosts();
  dialog.showModal();
}

export function worksView(main) {
  const list = el("div.card");
  const add = canChange() && button("button.primary", { onclick: () => openForm({}) }, "Add works");
  fill(main, el("section.view.scroll", {}, el("div.bar", {}, el("h1", {}, "Works and shelved spots"), add), list));
  let loadedFor = "";

  async function end(works) {
    await api(`works/${works.id}`, { method: "DELETE" });
    toast("They have ended");
  }

  function line(works) {
    const place = works.from_m === null ? `${post(works.from_kp)} to ${post(works.to_kp)}` : stretchName(fibreNamed(works.fibre), works);
    const times = [works.start, works.end].map((time) => clock(seconds(time), true));
    const ending = works.id && canChange() && button("button", { identity: works.id, onclick: () => end(works) }, "End now");
    const kind = works.shelved ? "Shelved" : "Works";
    return el("tr", {}, cells(kind, place, works.classes.join(", "), works.reason, works.by, ...times, ending));
  }

  async function load() {
    const nowS = seconds(state.live.works_now) || 0;
    const planned = state.site.works.filter((works) => seconds(works.end) > nowS);
    const rows = [...(await api("works")), ...planned.map((works) => ({ ...works, reason: works.name, by: "the site file" }))];
    const heads = ["Kind", "Place", "Silenced", "Reason", "By", "From", "Until", ""];
    fillOnChange(list, rows, () => (rows.length ? table(heads, rows.map(line)) : el("p.empty", {}, "There are no works, and nothing is shelved.")));
  }

  function update() {
    const facts = JSON.stringify([state.live.edition, state.live.silenced]);
    if (facts !== loadedFor) load();
    loadedFor = facts;
  }

  return { update };
}
