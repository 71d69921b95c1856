// Building the page. Text reaches it only through `el` and `fill`, as text nodes, so it is never markup.

const GOOD_TOAST_MS = 2500;
const BAD_TOAST_MS = 9000;
const FOCUSABLE = "a, button, input, select, audio";

export const byId = (id) => document.getElementById(id);

// `tag` may have classes, as in "div.card.wide".
export function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes.filter(Boolean));
  const { style = {}, ...others } = properties;
  for (const [key, value] of Object.entries(style)) node.style.setProperty(key, value);
  Object.assign(node, others);
  return fill(node, ...children);
}

// If the focus was within, it goes to the new control that stands for the old one.
export function fill(node, ...children) {
  const focused = node.contains(document.activeElement) ? document.activeElement : null;
  node.replaceChildren(...children.flat(3).filter((child) => child || child === 0));
  if (focused && focused !== document.activeElement) {
    const heir = [...node.querySelectorAll(FOCUSABLE)].find((one) => identityOf(one) === identityOf(focused));
    heir?.focus({ preventScroll: true });
  }
  return node;
}

const identityOf = (control) => control.identity ?? control.getAttribute("href") ?? control.ariaLabel ?? control.textContent;

// Redrawing only on a change keeps a click from landing on a node that has just been replaced.
export function fillOnChange(node, facts, draw) {
  const drawn = JSON.stringify(facts);
  if (node.facts === drawn) return;
  node.facts = drawn;
  fill(node, draw());
}

// The second click of a double click does nothing, even if another button has come under it.
export function button(tag, properties, ...children) {
  const onclick = (event) => event.detail > 1 || properties.onclick(event);
  return el(tag, { type: "button", ...properties, onclick }, children);
}

// While one call is under way, further ones are dropped.
export function oneAtATime(work) {
  let isBusy = false;
  return async (...values) => {
    if (isBusy) return;
    isBusy = true;
    try {
      await work(...values);
    } finally {
      isBusy = false;
    }
  };
}

export function toast(text, isBad = false) {
  const node = byId("toast");
  node.hidden = false;
  node.className = isBad ? "bad" : "";
  node.textContent = text[0].toUpperCase() + text.slice(1);
  clearTimeout(node.timer);
  node.timer = setTimeout(() => (node.hidden = true), isBad ? BAD_TOAST_MS : GOOD_TOAST_MS);
}

export function table(heads, rows) {
  const header = el("tr", {}, heads.map((head) => el("th", {}, head)));
  return el("table", {}, el("thead", {}, header), el("tbody", {}, rows));
}

export const cells = (...values) => values.map((value) => el("td", {}, value));
export const field = (name, ...inputs) => el("label", {}, name, inputs);

export function choice(options, properties = {}) {
  const select = el("select", {}, options.map(([value, text]) => el("option", { value }, text)));
  return Object.assign(select, properties);
}

// Places for labels, none of which covers another. A box is its left, top, right and bottom.
export class Room {
  taken = [];

  reserve(box) {
    this.taken.push(box);
  }

  // The first of `boxes` that is free, which is then taken.
  claim(boxes) {
    const meet = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
    const free = boxes.find((box) => !this.taken.some((other) => meet(box, other)));
    if (free) this.reserve(free);
    return free;
  }
}
