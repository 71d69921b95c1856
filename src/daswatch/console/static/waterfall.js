// A waterfall with distance running right and the newest time on top. It zooms, pans, and draws zones and tracks.

import { Room, el } from "./dom.js";
import { isOn, marksAlong, placeName } from "./fibres.js";
import { request, state } from "./server.js";
import { SEVERITY_COLOURS, TIME_STEPS, clock, nameOf, seconds, ticks } from "./words.js";

const LEFT = 62; // pixels for the times
const TOP = 44; // and for the places and zones
const LABEL_HEIGHT = 17;
const STILL_PIXELS = 5; // a press that moves less is a click
const LEAST_M = 12;
const ROW_S = 0.05;
const MISSING = [27, 31, 41];
const NO_FIBRE = { name: null, route: null, posts: null };

export class Waterfall {
  limits = [0, 1000];
  view = [0, 1000];
  spanS = 60;
  tracks = []; // the most important first; each has a `row` and a `colour`, and may have `text`, `dashed` and `strong`
  picture = null;
  drag = null;
  fingers = new Map(); // where each pointer that is down is, across the canvas

  // `source()` gives the path and the query of its pixels, and `fibre()` the fibre that it shows, if that is known.
  // `onView` is told when it must be loaded anew.
  constructor({ source, fibre, onView, onPick, onDrag }) {
    Object.assign(this, { source, fibre, onView, onPick, onDrag });
    this.canvas = el("canvas", { tabIndex: 0, ariaLabel: "Waterfall" });
    this.readout = el("span.readout");
    const tool = (text, title, onclick) => el("button", { title, ariaLabel: title, onclick }, text);
    this.tools = el(
      "span.group",
      {},
      tool("+", "Zoom in", () => this.zoom(0.4)),
      tool("−", "Zoom out", () => this.zoom(2.5)),
      tool("←", "Nearer", () => this.shift(-0.4)),
      tool("→", "Further", () => this.shift(0.4)),
      tool("All", "Whole fibre", () => this.look(...this.limits)),
    );
    this.node = el("div.waterfall", {}, this.canvas, this.readout);
    this.observer = new ResizeObserver(() => this.look(...this.view));
    this.observer.observe(this.node);
    this.canvas.addEventListener("wheel", (event) => this.scroll(event), { passive: false });
    this.canvas.onpointerdown = (event) => this.press(event);
    this.canvas.onpointermove = (event) => this.move(event);
    this.canvas.onpointerup = (event) => this.release(event);
    this.canvas.onpointercancel = (event) => this.fingers.delete(event.pointerId) && this.cancelDrag();
    this.canvas.onpointerleave = () => (this.readout.textContent = "");
  }

  get width() { return Math.max(1, this.node.clientWidth - LEFT); }
  get height() { return Math.max(1, this.node.clientHeight - TOP); }
  get lengthM() { return this.view[1] - this.view[0]; }
  x(place) { return LEFT + ((place - this.view[0]) / this.lengthM) * this.width; }
  y(time) { return TOP + (((this.picture?.end ?? 0) - time) / this.spanS) * this.height; }

  at({ offsetX, offsetY }) {
    const place = this.view[0] + ((offsetX - LEFT) / this.width) * this.lengthM;
    const time = (this.picture?.end ?? 0) - ((offsetY - TOP) / this.height) * this.spanS;
    return { place: Math.min(Math.max(place, this.limits[0]), this.limits[1]), time };
  }

  close() {
    this.observer.disconnect();
    clearTimeout(this.timer);
  }

  limit(from, to) {
    if (from === this.limits[0] && to === this.limits[1]) return;
    this.limits = [from, to];
    this.look(from, to);
  }

  look(from, to) {
    const length = Math.min(Math.max(to - from, LEAST_M), this.limits[1] - this.limits[0]);
    const first = Math.min(Math.max((from + to - length) / 2, this.limits[0]), this.limits[1] - length);
    this.view = [first, first + length];
    this.draw();
    clearTimeout(this.timer);
    this.timer = setTimeout(this.onView, 120);
  }

  zoom(factor, about = (this.view[0] + this.view[1]) / 2) {
    if (factor > 1 || this.lengthM > LEAST_M * 1.01) this.look(...this.view.map((end) => about + (end - about) * factor));
  }

  shift(share) {
    this.look(...this.view.map((end) => end + share * this.lengthM));
  }

  scroll(event) {
    event.preventDefault();
    this.zoom(Math.exp(event.deltaY / 400), this.at(event).place);
  }

  press(event) {
    if (event.button) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.fingers.set(event.pointerId, event.offsetX);
    const draws = Boolean(this.onDrag && this.picture) && !event.shiftKey;
    this.drag = this.fingers.size > 1 ? null : { x: event.offsetX, y: event.offsetY, from: this.at(event), draws };
  }

  move(event) {
    const spot = this.at(event);
    const { drag, fingers } = this;
    const lastX = fingers.get(event.pointerId);
    this.readout.textContent = this.picture ? `${placeName(this.fibre() ?? NO_FIBRE, spot.place)} · ${clock(spot.time)}` : "";
    if (lastX === undefined) return;
    fingers.set(event.pointerId, event.offsetX);
    if (fingers.size === 2) return this.pinch(lastX, event);
    if (!drag) return;
    drag.hasMoved ||= Math.hypot(event.offsetX - drag.x, event.offsetY - drag.y) > STILL_PIXELS;
    if (!drag.hasMoved) return;
    if (!drag.draws) return this.shift((lastX - event.offsetX) / this.width);
    drag.to = spot;
    this.draw();
  }

  // The fibre under the other finger stays where it is.
  pinch(lastX, event) {
    const [, otherX] = [...this.fingers].find(([id]) => id !== event.pointerId);
    const apart = (x) => Math.max(Math.abs(x - otherX), 4 * STILL_PIXELS);
    this.zoom(apart(lastX) / apart(event.offsetX), this.at({ offsetX: otherX, offsetY: 0 }).place);
  }

  release(event) {
    const { drag } = this;
    const { offsetX: x, offsetY: y } = event;
    this.fingers.delete(event.pointerId);
    this.cancelDrag();
    if (drag?.to) return this.onDrag(...[drag.from, drag.to].sort((a, b) => a.time - b.time));
    const holds = ({ box }) => box && x >= box[0] && y >= box[1] && x <= box[2] && y <= box[3];
    const track = drag && !drag.hasMoved && this.tracks.find(holds);
    if (track) this.onPick?.(track.row);
  }

  cancelDrag() {
    this.drag = null;
    this.draw();
  }

  // Never more lines or pixels than the screen has, since the browser would drop some, and with them a lone blow.
  async load(more = false) {
    const step = Math.min(60, Math.max(1, Math.ceil(this.spanS / ROW_S / Math.min(this.height, 1400))));
    const pixels = Math.min(this.width, 4096);
    const shape = { from_m: this.view[0], to_m: this.view[1], pixels, step, lines: Math.ceil(this.spanS / ROW_S / step) };
    const [path, query] = this.source();
    const key = JSON.stringify([shape, query]);
    const old = more && this.picture?.key === key ? this.picture : null;
    const ticket = {};
    this.ticket = ticket;
    const wanted = { ...shape, ...query, ...(old && { since_s: old.end }) };
    const response = await request(path, { query: wanted, timeout: more ? 5000 : undefined });
    const bytes = new Uint8Array(await response.arrayBuffer());
    const end = Number(response.headers.get("X-End"));
    const lines = bytes.length / 3 / pixels;
    if (ticket !== this.ticket || (old && end === old.end)) return;
    const image = new OffscreenCanvas(pixels, shape.lines);
    if (old && end > old.end) image.getContext("2d").drawImage(old.image, 0, lines);
    if (lines) image.getContext("2d").putImageData(toImage(bytes, pixels, lines), 0, 0);
    const hasGoneBack = old && end < old.end;
    this.picture = end && { key: hasGoneBack ? "" : key, image, end, view: [shape.from_m, shape.to_m], lengthS: shape.lines * step * ROW_S };
    this.draw();
  }

  draw() {
    const { canvas, picture, node } = this;
    canvas.width = node.clientWidth * devicePixelRatio;
    canvas.height = node.clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "11px system-ui, sans-serif", textBaseline: "middle", imageSmoothingEnabled: false });
    this.drawAxes(pen);
    pen.clip(rectangle(LEFT, 20, this.width, this.height + TOP));
    pen.fillStyle = `rgb(${MISSING})`;
    pen.fillRect(LEFT, TOP, this.width, this.height);
    if (picture) {
      const [left, right] = picture.view.map((end) => this.x(end));
      pen.drawImage(picture.image, left, TOP, right - left, (picture.lengthS / this.spanS) * this.height);
    }
    this.drawZones(pen);
    pen.clip(rectangle(LEFT, TOP, this.width, this.height));
    if (picture) this.drawTracks(pen);
    if (this.drag?.to) {
      Object.assign(pen, { strokeStyle: "#fff", lineWidth: 2 });
      pen.setLineDash([]);
      pen.stroke(new Path2D(`M${[this.drag.from, this.drag.to].map(({ place, time }) => `${this.x(place)} ${this.y(time)}`).join("L")}`));
    }
  }

  drawAxes(pen) {
    Object.assign(pen, { fillStyle: "#97a1b5", textAlign: "center" });
    const gapM = (this.lengthM * 85) / this.width;
    const posts = marksAlong(this.fibre() ?? NO_FIBRE, ...this.view, gapM);
    for (const { placeM, text } of posts.length ? posts : marksAlong(NO_FIBRE, ...this.view, gapM)) {
      pen.fillText(text, Math.min(this.x(placeM), LEFT + this.width - 24), 9);
      pen.fillRect(this.x(placeM), 16, 1, 4);
    }
    pen.textAlign = "right";
    const end = this.picture?.end;
    const times = end ? ticks(end - this.spanS, end, (this.spanS * 55) / this.height, TIME_STEPS) : [];
    for (const time of times) pen.fillText(clock(time), LEFT - 7, this.y(time));
  }

  drawZones(pen) {
    const fibre = this.fibre();
    const room = new Room();
    pen.textAlign = "left";
    for (const zone of fibre ? [...state.site.zones, ...state.site.ignore].filter(isOn(fibre)) : []) {
      const [left, right] = [zone.from_m, zone.to_m].map((end) => this.x(end));
      const colour = SEVERITY_COLOURS[zone.severity] ?? "#7d879b";
      pen.fillStyle = `${colour}38`;
      pen.fillRect(left, 22, Math.max(right - left, 1), 19);
      pen.fillStyle = `${colour}30`;
      for (const x of [left, right]) pen.fillRect(x, 22, 1, this.height + TOP);
      const name = zone.severity ? zone.name : `Ignored ${zone.name}`;
      const from = Math.max(left, LEFT) + 5;
      const to = from + pen.measureText(name).width;
      pen.fillStyle = colour;
      if (to < right && room.claim([[from, 0, to, 1]])) pen.fillText(name, from, 32);
    }
  }

  // The most important are drawn last and named first, and a name that finds no room is left out.
  drawTracks(pen) {
    const room = new Room();
    for (const track of this.tracks.toReversed()) this.drawOutline(pen, track);
    for (const track of this.tracks.filter(({ box }) => box)) {
      const { row, colour, text = nameOf(row.class), head } = track;
      const width = pen.measureText(text).width + 10;
      const lefts = [head.right + 3, head.left - 3 - width].filter((left) => left >= LEFT && left + width <= LEFT + this.width);
      const tops = [0, 1, 2].map((k) => Math.max(track.box[1], TOP) + k * (LABEL_HEIGHT + 2));
      const box = room.claim(tops.flatMap((top) => (lefts.length ? lefts : [LEFT]).map((left) => [left, top, left + width, top + LABEL_HEIGHT])));
      room.reserve(track.box);
      if (!box) continue;
      pen.fillStyle = colour;
      pen.fillRect(box[0], box[1], width, LABEL_HEIGHT);
      pen.fillStyle = "#0b0e14";
      pen.fillText(text, box[0] + 5, box[1] + 9);
    }
  }

  // It goes beside the track, so that what it marks stays in sight.
  drawOutline(pen, track) {
    const { row, colour, dashed, strong } = track;
    const half = Math.max(6, this.x(this.view[0] + (row.width_m ?? 24) / 2 + 4) - LEFT);
    const first = this.x(row.position_m);
    const last = this.x(row.end_position_m);
    const bottom = this.y(seconds(row.start)) + 3;
    const top = this.y(seconds(row.end)) - 3;
    const box = [Math.min(first, last) - half, top, Math.max(first, last) + half, bottom];
    const isInView = top < TOP + this.height && bottom > TOP && box[2] > LEFT && box[0] < LEFT + this.width;
    track.box = isInView && box;
    track.head = { left: last - half, right: last + half };
    if (!isInView) return;
    Object.assign(pen, { strokeStyle: colour, lineWidth: strong ? 2.2 : 1 });
    pen.setLineDash(dashed ? [5, 4] : []);
    pen.stroke(new Path2D(`M${first - half} ${bottom}H${first + half}L${last + half} ${top}H${last - half}Z`));
  }
}

function rectangle(...edges) {
  const path = new Path2D();
  path.rect(...edges);
  return path;
}

function toImage(bytes, width, height) {
  const image = new ImageData(width, height);
  const out = image.data;
  for (let from = 0, to = 0; from < bytes.length; from += 3, to += 4) {
    for (let k = 0; k < 3; k++) out[to + k] = bytes[from] ? bytes[from + k] : MISSING[k];
    out[to + 3] = 255;
  }
  return image;
}

export function legend() {
  const entry = ([colour, text]) => el("span", {}, el("i.swatch", { style: { background: colour } }), text);
  return el("span.legend", {}, state.site.bands.map(entry));
}
