// What an alarm looks and sounds like, and what each stage made of it.

import { cells, el, fill, table } from "./dom.js";
import { api } from "./server.js";
import { TIME_STEPS, clock, colourOf, isFault, metres, nameOf, seconds, ticks } from "./words.js";

const LEAD_S = 2; // the sound is cued this long before the event
const WAVE_HEIGHT = 160;

export function drawScores(alarm) {
  if (isFault(alarm)) return [el("h2", {}, "Fault"), el("p", {}, alarm.detail)];
  const stages = [alarm.first_stage, alarm.second_stage].map((scores) => new Map(Object.entries(scores)));
  const names = new Set(stages.flatMap((scores) => [...scores.keys()]));

  function bar(name, value) {
    const style = { "--share": `${100 * value}%`, "--colour": colourOf(name) };
    return value !== undefined && el("span.score", { style }, value.toFixed(2));
  }

  const line = (name) => el("tr", {}, cells(nameOf(name), ...stages.map((scores) => bar(name, scores.get(name)))));
  return [
    el("h2", {}, `Scores: ${alarm.score.toFixed(2)} that it is there`),
    table(["Class", "First stage", "Second stage"], [...names].map(line)),
    !stages[1].size && el("p.quiet", {}, "The second stage has not spoken yet. It needs about ten seconds."),
  ];
}

// `path` is the alarm's own, within the API.
export function drawEvidence(alarm, path) {
  const { evidence } = alarm;
  if (!evidence) {
    const why = "There is no evidence: it is still being written, or has made room for newer.";
    return el("p.empty", {}, isFault(alarm) ? "A fault of this kind has no waveform." : why);
  }
  const fromS = evidence.clip_start_s ?? evidence.start_s;
  const toS = evidence.clip_end_s ?? evidence.end_s;
  const onsetS = Math.max(fromS, seconds(alarm.start));
  const file = (name) => `api/${path}/${name}?until=${toS}`;
  const across = (timeS) => `${(100 * (timeS - fromS)) / (toS - fromS)}%`;
  const up = (placeM) => `${(100 * (placeM - evidence.from_m)) / (evidence.to_m - evidence.from_m)}%`;

  const edges = { left: across(evidence.start_s), width: across(fromS + evidence.end_s - evidence.start_s) };
  const picture = el("img", { src: file("waterfall.png"), alt: "Waterfall", style: edges });
  const pointer = el("span.pointer", { style: { left: across(onsetS), bottom: up(alarm.position_m), color: colourOf(alarm.class) } }, "▶");
  const places = ticks(evidence.from_m + 10, evidence.to_m - 10, 50).map((placeM) => mark(metres(placeM), up(placeM)));
  const fall = strip("fall", "Waterfall", places, picture, pointer);
  const timeMark = (timeS) => el("span", { style: { left: across(timeS) } }, clock(timeS));
  const times = el("div.times", {}, ticks(fromS + 1, toS - 1, (toS - fromS) / 7, TIME_STEPS).map(timeMark));
  if (!evidence.clip_m) return [fall, times, el("p.quiet", {}, "No raw clip was kept, since worse alarms needed the memory.")];

  const cueS = Math.max(0, onsetS - LEAD_S - fromS);
  const canvas = el("canvas", { height: WAVE_HEIGHT });
  const cursor = el("div.cursor", { style: { left: across(fromS + cueS) } });
  const wave = strip("wave", "Waveform", [], canvas, cursor);
  const spectrum = strip("spectrum", "Spectrogram", [], el("img", { src: file("spectrogram.png"), alt: "Spectrogram" }));
  const audio = el("audio", { controls: true, preload: "metadata", src: `${file("audio.wav")}#t=${cueS.toFixed(1)}` });
  audio.ontimeupdate = () => (cursor.style.left = across(fromS + audio.currentTime));
  canvas.onclick = (event) => (audio.currentTime = ((toS - fromS) * event.offsetX) / canvas.clientWidth);
  api(`${path}/waveform`).then((waveform) => drawWaveform(waveform, wave, spectrum));
  const hint = el("span.quiet.facts", {}, "P plays it, shifted up in pitch. Click the waveform to skip.");
  return [fall, wave, spectrum, times, el("div.bar", {}, audio, hint, el("a.button", { href: `api/${path}/clip.h5` }, "Raw clip"))];
}

const mark = (text, bottom) => el("span.mark", { style: { bottom } }, text);

function strip(name, title, marks, ...content) {
  return el(`div.strip.${name}`, {}, el("div.marks", {}, marks), el("div.plot", {}, content, el("span.caption", {}, title)));
}

function drawWaveform({ low, high, position_m: placeM, top_hz: topHz }, wave, spectrum) {
  const canvas = wave.querySelector("canvas");
  const pen = canvas.getContext("2d");
  const reach = WAVE_HEIGHT / 2 - 2;
  canvas.width = low.length;
  pen.fillStyle = "#8fb8ff";
  low.forEach((value, k) => pen.fillRect(k, WAVE_HEIGHT / 2 - reach * high[k], 1, reach * (high[k] - value) + 1));
  wave.querySelector(".caption").textContent = `Waveform at ${metres(placeM)}`;
  fill(spectrum.firstChild, ticks(1, 0.95 * topHz, topHz / 4).map((hz) => mark(`${hz} Hz`, `${(100 * hz) / topHz}%`)));
}
