import { api, badge, cells, choice, clock, el, field, fill, lasting, nameOf, placeOf, seconds, state, stateOf, swatch, table } from "./page.js";

const PAGE = 100;

export function historyView(main) {
  const { zones, classes, faults, timezone } = state.site;
  const kind = choice([["alarms", "Alarms"], ["events", "All events"]]);
  const named = (names) => [["", "Any"], ...names.map((name) => [name, nameOf(name)])];
  const filters = {
    since: el("input", { type: "datetime-local" }),
    until: el("input", { type: "datetime-local" }),
    zone: choice([["", "Any"], ...[...new Set(zones.map((zone) => zone.name))].map((name) => [name, name])]),
    class: choice(named([...Object.keys(classes), ...faults])),
  };
  const [rows, more, download] = [el("div.card"), el("button", { onclick: () => load(true) }, "Older"), el("a.button", {}, "Export CSV")];
  const form = el("form.filters", { onchange: () => load() },
    field("Show", kind), field(`From (${timezone})`, filters.since), field("Until", filters.until), field("Zone", filters.zone), field("Class", filters.class));
  fill(main, el("section.view.scroll", {}, el("div.bar", {}, el("h1", {}, "History"), download), form, rows, more));
  let found = [], latest;

  function line(row) {
    const alarm = row.severity ? row.id : row.alarm;
    const when = clock(seconds(row.start), true);
    const outcome = row.severity ? stateOf(row) : alarm ? "Raised an alarm" : nameOf(row.reason || "no alarm");
    return el(alarm ? "tr.link" : "tr", { onclick: () => alarm && (location.hash = `#alarm/${alarm}`) },
      cells(alarm ? el("a", { href: `#alarm/${alarm}` }, when) : when, [swatch(row.class), nameOf(row.class)], placeOf(row), row.zone, lasting(row), row.severity && badge(row.severity), outcome));
  }

  async function load(older = false) {
    const query = (latest = Object.fromEntries(Object.entries(filters).map(([name, input]) => [name, input.value])));
    download.href = `api/${kind.value}.csv?${new URLSearchParams(query)}`;
    const page = await api(kind.value, { query: { ...query, limit: PAGE, after: older ? found.at(-1).id : "" } });
    if (query !== latest) return;
    found = older ? [...found, ...page] : page;
    more.hidden = page.length < PAGE;
    fill(rows, found.length ? table(["Start", "Class", "Position", "Zone", "Lasted", "Severity", "Outcome"], found.map(line)) : el("p.empty", {}, "Nothing matches."));
  }

  load();
  return {};
}
