// Retraining from verdicts and labels, comparing, and switching.

import { button, cells, el, fill, fillOnChange, oneAtATime, table, toast } from "./dom.js";
import { api, canChange } from "./server.js";
import { clock, seconds } from "./words.js";

const MEASURES = [
  ["Fixed threats found", "fixed", "found"],
  ["Fixed threats named rightly", "fixed", "named"],
  ["Held-out threats found", "held_out", "found"],
  ["Held-out threats named rightly", "held_out", "named"],
  ["Held-out false alarms raised", "held_out", "nuisances"],
  ["Taught false alarms raised", "taught", "nuisances"],
];

export function modelView(main) {
  const top = el("div.card");
  const list = el("div.stack");
  const bar = el("progress", { max: 1 });
  const stage = el("span.quiet");
  fill(main, el("section.view.scroll", {}, el("div.bar", {}, el("h1", {}, "Model")), top, list));
  let asked = 0;
  const counted = (counts) => Object.entries(counts).map(([name, count]) => `${count} ${name}`).join(", ") || "none";

  const post = oneAtATime(async (path, said) => {
    await api(path, { method: "POST", body: {} });
    toast(said);
    await load();
  });

  function heading(model, now, title, text) {
    const use = () => post(`models/${model.hash}/use`, "Switching, with no gap");
    const action = model.hash === now.in_use ? el("span.chip.good", {}, "In use")
      : model.refused ? el("span.chip.bad", {}, `Refused: ${model.refused}`)
      : canChange() && button("button.primary", { onclick: use }, text);
    return el("div.row", {}, el("h2", {}, title, " ", el("code", {}, model.hash)), action);
  }

  function comparison(model) {
    return table(["", "Before", "This model"], MEASURES.map(([title, set, name]) => {
      const { old, new: fresh } = model.scores[set];
      const shown = (scores) => (name === "nuisances" ? String(scores[name]) : scores.threats ? `${scores[name]} of ${scores.threats}` : "none held out");
      const gain = (fresh[name] - old[name]) * (name === "nuisances" ? -1 : 1);
      return el("tr", {}, cells(title, shown(old), el(gain > 0 ? "b.better" : gain < 0 ? "b.worse" : "span", {}, shown(fresh))));
    }));
  }

  async function load() {
    asked = Date.now();
    const now = await api("models");
    bar.value = now.training?.share ?? 0;
    stage.textContent = `${now.training?.stage}. Monitoring goes on meanwhile.`;
    fillOnChange(top, [Boolean(now.training), now.error, now.problems, now.verdicts, now.labels], () => [
      el("div.row", {}, el("h2", {}, "Teach it this site"),
        canChange() && button("button.primary", { disabled: Boolean(now.training), onclick: () => post("models", "Training has started") }, "Train a new model")),
      el("p", {}, `From verdicts: ${counted(now.verdicts)}. Drawn labels: ${counted(now.labels)}.`),
      el("p.quiet", {}, "A false alarm counts as background. Nothing changes until you switch to the new model."),
      now.training && el("div.buttons", {}, bar, stage),
      now.error && el("p.problem", {}, now.error),
      now.problems.slice(0, 3).map((problem) => el("p.notice", {}, `Left out: ${problem}`)),
    ]);
    fillOnChange(list, [now.models, now.in_use], () => [
      now.models.map((model, k) => el("div.card.trained", {},
        heading(model, now, `Trained ${clock(seconds(model.trained), true)}`, k ? "Go back to this" : "Switch to this"),
        el("p.quiet", {}, `By ${model.by}, from model ${model.from} and ${counted(model.labels)}.`, model.without_recording > 0 && ` ${model.without_recording} labels were left out, since their recordings are gone.`),
        comparison(model))),
      el("div.card.original", {}, heading(now.original, now, "The site file's model", "Go back to this"), el("p.quiet", {}, now.original.summary)),
    ]);
  }

  load();
  return { update: () => Date.now() - asked > 1000 && load().catch(console.warn) };
}
