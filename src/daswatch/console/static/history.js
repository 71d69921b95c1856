// Finding alarms and events. The filters are kept in the address, so that Back and a link keep them.

import { button, cells, choice, el, field, fill, fillOnChange, table } from "./dom.js";
import { api, state } from "./server.js";
import { badge, clock, lasting, nameOf, placeOf, seconds, stateOf, swatch } from "./words.js";

const PAGE = 100;
const MOST_REFRESHED = 1000; // rows that the API gives at once
const SOONEST_MS = 1500;
const EVENTS_EVERY_MS = 5000; // the live view does not count events
const SHIFTS = [[8, "8 hours"], [12, "12 hours"], [24, "24 hours"], [168, "7 days"]];
const HEADS = ["Start", "Class", "Position", "Zone", "Lasted", "Severity", "Outcome", "By", "Notes"];

export function historyView(main, kept = "") {
  const { zones, classes, faults, fibres, timezone } = state.site;
  const anyOf = (names, shown = String) => choice([["", "Any"], ...[...new Set(names)].map((name) => [name, shown(name)])]);
  const inputs = {
    show: choice([["alarms", "Alarms"], ["events", "All events"]]),
    from: el("input", { type: "date" }),
    from_time: el("input", { type: "time" }),
    until: el("input", { type: "date" }),
    until_time: el("input", { type: "time" }),
    fibre: anyOf(fibres.map((fibre) => fibre.name)),
    zone: anyOf(zones.map((zone) => zone.name)),
    class: anyOf([...Object.keys(classes), ...faults], nameOf),
  };
  for (const [name, value] of new URLSearchParams(kept)) if (Object.hasOwn(inputs, name)) restore(inputs[name], value);
  const form = el(
    "form.filters",
    { onchange: filter, onkeyup: showDoubt, onsubmit: (event) => event.preventDefault() },
    field("Show", inputs.show),
    field(`From (${timezone})`, inputs.from),
    field("At", inputs.from_time),
    field("Until", inputs.until),
    field("At", inputs.until_time),
    fibres.length > 1 && field("Fibre", inputs.fibre),
    field("Zone", inputs.zone),
    field("Class", inputs.class),
  );
  const rows = el("div.card");
  const problem = el("p.notice", { hidden: true, role: "alert" });
  const more = button("button", { onclick: () => load(found.length + PAGE), hidden: true }, "Older");
  const download = el("a.button", {}, "Export CSV");
  const handover = el("a.button", { target: "_blank" }, "Handover report");
  const linkHandover = () => (handover.href = `api/report?hours=${shift.value}`);
  const shift = choice(SHIFTS, { ariaLabel: "Period of the report", value: 12, onchange: linkHandover });
  const bar = el("div.bar", {}, el("h1", {}, "History"), el("span.group", {}, shift, handover), download);
  fill(main, el("section.view.scroll", {}, bar, form, problem, rows, more));
  let found = [];
  let latest = null;
  let loadedAt = 0;
  let loadedChanges = state.live?.changes;

  // A filter that is half typed must not pass for no filter.
  function showDoubt() {
    const isPartial = Object.values(inputs).some((input) => input.validity.badInput);
    const lacksADay = ["from", "until"].some((name) => inputs[`${name}_time`].value && !inputs[name].value);
    problem.hidden = !isPartial && !lacksADay;
    problem.textContent = isPartial ? "Finish the date or the time, or clear it." : "A time needs a date.";
    download.hidden = rows.hidden = !problem.hidden;
    return !problem.hidden;
  }

  function filter() {
    const given = Object.entries(inputs).map(([name, input]) => [name, input.value]).filter(([, value]) => value);
    history.replaceState(null, "", `#history/${new URLSearchParams(given)}`);
    load(PAGE);
  }

  // A date with no time takes in the whole day.
  function query() {
    const moment = (name, otherwise) => inputs[name].value && `${inputs[name].value}T${inputs[`${name}_time`].value || otherwise}`;
    const { fibre, zone, class: label } = inputs;
    return { since: moment("from", "00:00"), until: moment("until", "23:59:59.999999"), fibre: fibre.value, zone: zone.value, class: label.value };
  }

  async function load(count) {
    const wanted = query();
    const kind = inputs.show.value;
    latest = wanted;
    loadedAt = Date.now();
    if (showDoubt()) return;
    download.href = `api/${kind}.csv?${new URLSearchParams(wanted)}`;
    const gathered = [];
    for (let isWhole = true; isWhole && gathered.length < count; ) {
      const limit = Math.min(count - gathered.length, MOST_REFRESHED);
      const page = await api(kind, { query: { ...wanted, limit, after: gathered.at(-1)?.id ?? "" } });
      gathered.push(...page);
      isWhole = page.length === limit;
    }
    if (wanted !== latest) return;
    found = gathered;
    more.hidden = found.length < count;
    fillOnChange(rows, found, () => (found.length ? table(HEADS, found.map(line)) : el("p.empty", {}, "Nothing matches.")));
  }

  function update() {
    const waitedMs = Date.now() - loadedAt;
    const hasNews = state.live.changes !== loadedChanges || (inputs.show.value === "events" && waitedMs > EVENTS_EVERY_MS);
    if (!hasNews || waitedMs < SOONEST_MS || found.length > MOST_REFRESHED) return;
    loadedChanges = state.live.changes;
    load(Math.max(PAGE, found.length)).catch(console.warn);
  }

  linkHandover();
  load(PAGE);
  return { update, followsSite: true };
}

// A zone or a class that the site no longer has is still in its history.
function restore(input, value) {
  if (input.options && ![...input.options].some((option) => option.value === value)) input.append(el("option", { value }, value));
  input.value = value;
}

function line(row) {
  const alarm = row.severity ? row.id : row.alarm;
  const href = `#alarm/${alarm}`;
  const when = clock(seconds(row.start), true);
  const outcome = row.severity ? stateOf(row) : alarm ? "Raised an alarm" : nameOf(row.reason || "no alarm");
  const zones = row.zones?.length ? row.zones.join(", ") : row.zone;
  const what = [swatch(row.class), nameOf(row.class)];
  const values = [what, placeOf(row), zones, lasting(row), row.severity && badge(row.severity), outcome, row.answered_by, row.notes];
  if (!alarm) return el("tr", {}, cells(when, ...values));
  return el("tr.link", { onclick: () => (location.hash = href) }, cells(el("a", { href }, when), ...values));
}
