// The site's fibres: which one the live view shows, what is watched along each, and where its metres lie.

import { choice } from "./dom.js";
import { state } from "./server.js";
import { metres, post, ticks } from "./words.js";

export const LINE_STATES = {
  watched: { name: "Watched", colour: "#2f9e6e" },
  waiting: { name: "Late", colour: "#97a1b5" },
  blind: { name: "Blind", colour: "#ff4d61" },
  deaf: { name: "Deaf", colour: "#f3cf4a" },
  muted: { name: "Muted", colour: "#8f7be8" },
  works: { name: "Under works", colour: "#5ec8ff" },
};

export const fibreNamed = (name) => state.site.fibres.find((fibre) => fibre.name === name) ?? state.site.fibres[0];
export const shownFibre = () => fibreNamed(state.fibre);
export const isOn = (fibre) => (row) => state.site.fibres.length === 1 || row.fibre === fibre.name;
export const isShown = (row) => isOn(shownFibre())(row);
export const stretchesOf = (fibre) => state.live.line.find((line) => line.fibre === fibre.name)?.stretches ?? [];

// A link to the live view, at a place.
export function liveLink(fibreName, placeM) {
  return `#live/${Math.round(placeM)}/${encodeURIComponent(fibreName ?? "")}`;
}

export function fibreChoice() {
  if (state.site.fibres.length === 1) return null;
  const names = state.site.fibres.map(({ name }) => [name, name]);
  const onchange = (event) => (location.hash = `#live//${encodeURIComponent(event.target.value)}`);
  return choice(names, { ariaLabel: "Fibre", value: shownFibre().name, onchange });
}

// The value of `values` at a place, on a straight line between the pins on each side of it.
export function along(placesM, values, placeM) {
  const next = Math.max(1, placesM.findIndex((one, k) => one >= placeM || k === placesM.length - 1));
  const share = (placeM - placesM[next - 1]) / (placesM[next] - placesM[next - 1]);
  return values[next - 1] + Math.min(Math.max(share, 0), 1) * (values[next] - values[next - 1]);
}

// Null off the route, and on one that has no posts.
export function postAt({ route, posts }, placeM) {
  const SLACK_M = 20;
  if (!posts || placeM < route[0][0] - SLACK_M || placeM > route.at(-1)[0] + SLACK_M) return null;
  return along(route.map(([pinM]) => pinM), posts, placeM);
}

export function placeName(fibre, placeM) {
  const kp = postAt(fibre, placeM);
  return kp === null ? metres(placeM) : `${post(kp)} (${metres(placeM)})`;
}

export function stretchName(fibre, { from_m: from, to_m: to }) {
  return [fibre.name, `${placeName(fibre, from)} to ${placeName(fibre, to)}`].filter(Boolean).join(", ");
}

export function describe(fibre, stretch) {
  const detail = stretch.detail ? `: ${stretch.detail}` : "";
  return `${LINE_STATES[stretch.state].name}, ${stretchName(fibre, stretch)}${detail}`;
}

// Round places along a fibre, about `gapM` apart, with their names. They are kilometre posts if it has them.
export function marksAlong({ route, posts }, fromM, toM, gapM) {
  if (!posts) {
    const name = (placeM) => (gapM >= 500 ? `${placeM / 1000} km` : metres(placeM));
    return ticks(fromM, toM, gapM).map((placeM) => ({ placeM, text: name(placeM) }));
  }
  const marks = new Map();
  for (let k = 1; k < route.length; k++) {
    const [first, last] = [1000 * posts[k - 1], 1000 * posts[k]];
    for (const value of first === last ? [] : ticks(Math.min(first, last), Math.max(first, last), gapM)) {
      const placeM = route[k - 1][0] + ((value - first) / (last - first)) * (route[k][0] - route[k - 1][0]);
      if (placeM >= fromM && placeM <= toM) marks.set(Math.round(placeM), { placeM, text: `KP ${value / 1000}` });
    }
  }
  return [...marks.values()];
}
