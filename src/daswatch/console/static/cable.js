// The fibres as they lie on the map.

import { along, isOn, stretchesOf } from "./fibres.js";
import { state } from "./server.js";

const ROW_SHARE = 0.14; // of its length lies between the fibres of a line diagram

// Each pin is its metres, a latitude and a longitude.
class Cable {
  constructor(fibre, pins) {
    this.fibre = fibre;
    this.pins = pins;
    this.columns = [0, 1, 2].map((k) => pins.map((pin) => pin[k]));
    this.fromM = pins[0][0];
    this.toM = pins.at(-1)[0];
  }

  reaches(fromM, toM = fromM) {
    const SLACK_M = 20;
    return toM >= this.fromM - SLACK_M && fromM <= this.toM + SLACK_M;
  }

  at(placeM) {
    const [placesM, ...coordinates] = this.columns;
    return coordinates.map((values) => along(placesM, values, placeM));
  }

  between(oneM, otherM) {
    const [fromM, toM] = [oneM, otherM].toSorted((a, b) => a - b);
    const within = this.pins.filter(([placeM]) => placeM > fromM && placeM < toM);
    return [this.at(fromM), ...within.map((pin) => pin.slice(1)), this.at(toM)];
  }

  // The place that is nearest to a point of the map's layer, and how many pixels from it.
  nearest(map, point) {
    const points = this.pins.map((pin) => map.latLngToLayerPoint(pin.slice(1)));
    let best = { pixels: Infinity };
    for (let k = 1; k < points.length; k++) {
      const foot = L.LineUtil.closestPointOnSegment(point, points[k - 1], points[k]);
      const share = foot.distanceTo(points[k - 1]) / points[k].distanceTo(points[k - 1]) || 0;
      const placeM = this.pins[k - 1][0] + share * (this.pins[k][0] - this.pins[k - 1][0]);
      if (foot.distanceTo(point) < best.pixels) best = { placeM, pixels: foot.distanceTo(point) };
    }
    return best;
  }
}

export function cablesOf(hasRoutes) {
  const { fibres, zones } = state.site;
  if (hasRoutes) return fibres.filter((fibre) => fibre.route).map((fibre) => new Cable(fibre, fibre.route));
  const spans = fibres.map((fibre) => {
    const endsM = [...stretchesOf(fibre), ...zones.filter(isOn(fibre))].flatMap((one) => [one.from_m, one.to_m]);
    return [Math.min(...endsM), Math.max(...endsM)];
  });
  const apartM = ROW_SHARE * Math.max(...spans.map(([fromM, toM]) => toM - fromM));
  return fibres.map((fibre, k) => new Cable(fibre, spans[k].map((placeM) => [placeM, -k * apartM, placeM])));
}

export const zonesOn = (cable) => state.site.zones.filter((zone) => isOn(cable.fibre)(zone) && cable.reaches(zone.from_m, zone.to_m));

// Points every few pixels along the part of a cable that is in view.
export function pixelsAlong(cable, map) {
  const STEP = 8;
  const view = L.bounds([0, 0], map.getSize());
  const points = L.LineUtil.simplify(cable.pins.map((pin) => map.latLngToContainerPoint(pin.slice(1))), 1);
  return points.slice(1).flatMap((point, k) => {
    const [from, to] = L.LineUtil.clipSegment(points[k], point, view) || [];
    const length = from ? Math.ceil(from.distanceTo(to) / STEP) : 0;
    return Array.from({ length }, (_, step) => from.add(to.subtract(from).multiplyBy(step / length)));
  });
}
