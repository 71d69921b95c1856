// The sound that goes on until someone answers.

import { askedBy, unanswered } from "./alarm_list.js";
import { byId } from "./dom.js";

const EVERY_MS = 4000;
const NOTE_S = 0.17;
const TONE_S = 0.13;
const PITCHES_HZ = { lost: [330, 220], low: [660], alarm: [880, 660, 880] };

const audio = new AudioContext();
let isMuted = false;
let soundedAt = 0;
let sounded = new Set();

byId("sound").onclick = () => (isMuted = audio.state === "running" && !isMuted);
addEventListener("click", () => audio.resume()); // browsers allow sound only after a click

export function soundIfDue(isLost) {
  const waiting = unanswered();
  const isAudible = !isMuted && audio.state === "running";
  const isDue = Date.now() - soundedAt > EVERY_MS && (isLost || waiting.length > 0);
  const hasNews = waiting.some((alarm) => !sounded.has(askedBy(alarm)));
  if (isAudible && (isDue || hasNews)) {
    beep(isLost ? PITCHES_HZ.lost : waiting[0].severity === "low" ? PITCHES_HZ.low : PITCHES_HZ.alarm);
    soundedAt = Date.now();
    sounded = new Set(waiting.map(askedBy));
  }
  byId("sound").textContent = isAudible ? "Sound on" : "Sound off";
  byId("sound").classList.toggle("warn", !isAudible);
}

function beep(pitchesHz) {
  pitchesHz.forEach((frequency, k) => {
    const tone = new OscillatorNode(audio, { type: "triangle", frequency });
    tone.connect(new GainNode(audio, { gain: 0.25 })).connect(audio.destination);
    tone.start(audio.currentTime + NOTE_S * k);
    tone.stop(audio.currentTime + NOTE_S * k + TONE_S);
  });
}
