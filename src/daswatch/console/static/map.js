// Every fibre with its zones, what is watched, and its alarms. Without routes, the same drawing of straight lines.

import { cablesOf, pixelsAlong, zonesOn } from "./cable.js";
import { Room, el, fill } from "./dom.js";
import { LINE_STATES, describe, isOn, marksAlong, placeName, stretchesOf } from "./fibres.js";
import { api, canChange, state } from "./server.js";
import { lineLegend } from "./strip.js";
import { SEVERITY_COLOURS, isFault, metres, nameOf, placeOf, post, soughtAt, worstFirst } from "./words.js";
import { worksButtons } from "./works.js";

const PIN_RADII = { critical: 11, high: 8, medium: 6, low: 5 };
const MOST_NAMED = 8; // alarms; the others show their names under the pointer
const MARKS_APART = 110; // pixels
const ZONE_WIDTH = 18;
const LABEL_HEIGHT = 22;
const CLOSE_M = 400; // on each side of an alarm that is linked to

export function mapView(main, alarmId) {
  const { tiles, tiles_credit: credit } = state.site;
  const hasRoutes = state.site.fibres.some((fibre) => fibre.route);
  const unplaced = hasRoutes ? state.site.fibres.filter((fibre) => !fibre.route).map((fibre) => fibre.name) : [];
  const node = el("div.map");
  const legend = el("span");
  const notice = unplaced.length > 0 && el("p.notice", {}, `With no route, these are only in the strip above: ${unplaced.join(", ")}.`);
  fill(main, el("section.view", {}, el("div.bar", {}, el("h1", {}, hasRoutes ? "Map" : "Line diagram"), legend), notice, node));
  const crs = hasRoutes ? L.CRS.EPSG3857 : L.CRS.Simple;
  const map = L.map(node, { crs, attributionControl: Boolean(credit), zoomSnap: 0.1, minZoom: -9, maxZoom: 20, zoomAnimation: false });
  if (hasRoutes && tiles) L.tileLayer(tiles, { maxNativeZoom: 19, maxZoom: 20, attribution: el("span", {}, credit).innerHTML }).addTo(map);
  if (hasRoutes) L.control.scale({ imperial: false }).addTo(map);
  const lines = L.featureGroup().addTo(map);
  const pins = L.layerGroup().addTo(map);
  const labels = L.layerGroup().addTo(map);
  let cables = [];
  let sought = null; // the alarm that is linked to, which may have been closed
  let drawn = "";
  let isClosed = false;

  function placedAlarms() {
    const others = state.live.alarms.filter((alarm) => alarm.id !== sought?.id).toSorted(worstFirst);
    const first = sought ? [state.live.alarms.find((alarm) => alarm.id === sought.id) ?? sought] : [];
    return [...first, ...others].flatMap((alarm) => {
      const cable = cables.find(({ fibre }) => isOn(fibre)(alarm));
      const placeM = soughtAt(alarm);
      return cable && placeM !== null ? [{ alarm, cable, placeM, isOnRoute: cable.reaches(placeM) }] : [];
    });
  }

  function drawCable(cable) {
    const { fibre } = cable;
    for (const zone of zonesOn(cable)) {
      const style = { color: SEVERITY_COLOURS[zone.severity], weight: ZONE_WIDTH, opacity: 0.2, lineCap: "butt", interactive: false };
      L.polyline(cable.between(zone.from_m, zone.to_m), style).addTo(lines);
    }
    L.polyline(cable.between(-Infinity, Infinity), { color: "#566079", weight: 2, interactive: false }).addTo(lines);
    const watchedFirst = stretchesOf(fibre).toSorted((one, other) => (other.state === "watched") - (one.state === "watched"));
    for (const stretch of watchedFirst.filter((one) => cable.reaches(one.from_m, one.to_m))) {
      const style = { color: LINE_STATES[stretch.state].colour, weight: stretch.state === "watched" ? 3 : 6, className: `cable ${stretch.state}` };
      L.polyline(cable.between(stretch.from_m, stretch.to_m), { ...style, interactive: false }).addTo(lines);
    }
  }

  function drawPin({ alarm, cable, placeM, isOnRoute }) {
    const colour = SEVERITY_COLOURS[alarm.severity];
    const isUrgent = !alarm.acknowledged && alarm.ongoing;
    if (!isFault(alarm)) L.polyline(cable.between(alarm.position_m, placeM), { color: colour, weight: 5, interactive: false }).addTo(pins);
    const style = {
      radius: PIN_RADII[alarm.severity],
      color: alarm.acknowledged ? colour : "#fff",
      weight: 2,
      dashArray: isOnRoute ? null : "3 3",
      fillColor: colour,
      fillOpacity: alarm.acknowledged ? 0.25 : 1,
      className: isUrgent && alarm.severity === "critical" ? "pin pulse" : "pin",
      bubblingMouseEvents: false,
    };
    L.circleMarker(cable.at(placeM), style)
      .bindTooltip(el("span", {}, `${nameOf(alarm.class)}, ${placeOf(alarm)}${isOnRoute ? "" : ", past the end of the route"}`))
      .on("click", () => (location.hash = `#alarm/${alarm.id}`))
      .addTo(pins);
  }

  // The worst get their places first, and no label lies over another, a pin or the cable.
  function drawLabels() {
    if (!cables.length) return;
    const room = new Room();
    const alarms = placedAlarms();
    const view = map.getPixelBounds().getSize();
    const isInView = ({ x, y }) => x > 0 && y > 0 && x < view.x && y < view.y;
    const reserve = ({ x, y }, reach) => room.reserve([x - reach, y - reach, x + reach, y + reach]);
    const pointOf = (cable, placeM) => map.latLngToContainerPoint(cable.at(placeM));
    labels.clearLayers();
    room.reserve([0, 0, 50, 80]); // the zoom buttons
    for (const { alarm, cable, placeM } of alarms) reserve(pointOf(cable, placeM), PIN_RADII[alarm.severity] + 1);
    for (const cable of cables) pixelsAlong(cable, map).filter(isInView).forEach((point) => reserve(point, 3));

    function label(point, text, className, gaps, style = {}) {
      if (!isInView(point)) return false;
      const width = widthOf(text) + 18;
      const boxes = gaps.flatMap((gap) => boxesAround(point, width, gap));
      const box = room.claim(boxes.filter(([left, top, right, bottom]) => isInView({ x: left, y: top }) && isInView({ x: right, y: bottom })));
      if (!box) return false;
      const icon = L.divIcon({ html: el(`span.${className}`, { style }, text), className: "label", iconSize: [width, LABEL_HEIGHT], iconAnchor: [point.x - box[0], point.y - box[1]] });
      L.marker(map.containerPointToLatLng(point), { icon, interactive: false, keyboard: false }).addTo(labels);
      if (style["--colour"]) {
        const nearest = [Math.min(Math.max(point.x, box[0]), box[2]), Math.min(Math.max(point.y, box[1]), box[3])];
        const ends = [point, nearest].map((end) => map.containerPointToLatLng(end));
        L.polyline(ends, { color: style["--colour"], weight: 1, interactive: false }).addTo(labels);
      }
      return true;
    }

    let named = 0;
    for (const { alarm, cable, placeM, isOnRoute } of alarms) {
      const kp = isFault(alarm) ? alarm.kp : alarm.end_kp;
      const text = `${nameOf(alarm.class)} · ${kp === null ? metres(placeM) : post(kp)}${isOnRoute ? "" : " · past the route"}`;
      const style = { "--colour": SEVERITY_COLOURS[alarm.severity] };
      const className = `alarm-name.${alarm.acknowledged ? "answered" : alarm.severity}`;
      if (named < MOST_NAMED) named += label(pointOf(cable, placeM), text, className, [18, 44, 70], style);
    }
    const marked = new Set(); // fibres that meet, or run together, share their posts
    for (const cable of cables) {
      if (cables.length > 1) label(pointOf(cable, cable.toM), cable.fibre.name, "fibre-name", [10, 30]);
      for (const { placeM, text } of marksAlong(cable.fibre, cable.fromM, cable.toM, MARKS_APART * metresPerPixel(map, hasRoutes))) {
        if (marked.has(text) || !label(pointOf(cable, placeM), text, "distance", [11])) continue;
        if (cable.fibre.posts) marked.add(text);
        L.circleMarker(cable.at(placeM), { radius: 2, color: "#c9d6f2", fillOpacity: 1, weight: 1, interactive: false }).addTo(labels);
      }
      for (const zone of zonesOn(cable)) label(pointOf(cable, (zone.from_m + zone.to_m) / 2), zone.name, "zone-name", [13, 34]);
    }
  }

  function offerWorks(event) {
    const spots = cables.map((cable) => ({ cable, ...cable.nearest(map, event.layerPoint) }));
    const [{ cable, placeM, pixels }] = spots.toSorted((one, other) => one.pixels - other.pixels);
    if (pixels > ZONE_WIDTH) return;
    const { fibre } = cable;
    const stretch = stretchesOf(fibre).find((one) => one.from_m <= placeM && placeM <= one.to_m);
    const zones = zonesOn(cable).filter((zone) => zone.from_m <= placeM && placeM <= zone.to_m);
    const content = el(
      "div.stack",
      {},
      el("strong", {}, [fibre.name, placeName(fibre, placeM), ...zones.map((zone) => zone.name)].filter(Boolean).join(", ")),
      stretch && el("span.quiet", {}, describe(fibre, stretch)),
      canChange() && el("div.buttons", {}, worksButtons(fibre.name, placeM)),
    );
    map.openPopup(content, cable.at(placeM), { minWidth: 280 });
  }

  function update() {
    const facts = JSON.stringify([state.live.line, state.live.alarms.map((alarm) => [alarm.id, alarm.revision]), sought?.id]);
    if (facts === drawn) return;
    const isFirst = !drawn;
    const extents = JSON.stringify(cables.map((cable) => [cable.fromM, cable.toM]));
    drawn = facts;
    cables = cablesOf(hasRoutes);
    if (extents !== JSON.stringify(cables.map((cable) => [cable.fromM, cable.toM]))) {
      map.fitBounds(cables.flatMap((cable) => cable.between(-Infinity, Infinity)), { padding: [70, 70], animate: false });
    }
    lines.clearLayers();
    pins.clearLayers();
    cables.forEach(drawCable);
    placedAlarms().toReversed().forEach(drawPin);
    drawLabels();
    fill(legend, lineLegend());
    if (isFirst && alarmId) seek();
  }

  async function seek() {
    sought = await api(`alarms/${encodeURIComponent(alarmId)}`);
    if (isClosed) return;
    update();
    const found = placedAlarms().find(({ alarm }) => alarm.id === sought.id);
    if (found) map.fitBounds(found.cable.between(found.placeM - CLOSE_M, found.placeM + CLOSE_M), { padding: [70, 70], maxZoom: 18, animate: false });
  }

  function close() {
    isClosed = true;
    map.remove();
  }

  map.on("moveend", drawLabels).on("click", offerWorks);
  return { update, close, followsSite: true };
}

function metresPerPixel(map, hasRoutes) {
  const [one, other] = [[0, 0], [100, 0]].map((point) => map.containerPointToLatLng(point));
  return (hasRoutes ? map.distance(one, other) : other.lng - one.lng) / 100;
}

// Above a point, below it, and to its sides and corners.
function boxesAround({ x, y }, width, gap) {
  const lefts = { middle: x - width / 2, right: x + gap, left: x - gap - width };
  const tops = { above: y - gap - LABEL_HEIGHT, below: y + gap, level: y - LABEL_HEIGHT / 2 };
  const sides = ["middle above", "middle below", "right level", "left level", "right above", "left above", "right below", "left below"];
  return sides.map((side) => side.split(" ")).map(([across, up]) => [lefts[across], tops[up], lefts[across] + width, tops[up] + LABEL_HEIGHT]);
}

const ruler = new OffscreenCanvas(1, 1).getContext("2d");

function widthOf(text) {
  ruler.font = '600 12px system-ui, "Segoe UI", Roboto, sans-serif';
  return ruler.measureText(text).width;
}
