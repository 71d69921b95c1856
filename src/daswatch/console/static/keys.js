// Single keys as commands. Words that are typed outside a field must do nothing.
//
// A view gives its commands by key. One that `changes` something waits for a moment, and is dropped if more typing
// follows. Any key that is no command is typing, and so is whatever follows it closely.

import { toast } from "./dom.js";

const WAIT_MS = 400; // few people type more slowly than this
const TYPING_MS = 1500;
const MODIFIERS = ["shift", "control", "alt", "meta", "capslock"];

let pending = [];
let timer = null;
let typedAt = -Infinity;
let commandedAt = -Infinity;

export function listenForKeys(commandsNow) {
  addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    const command = commandsNow()[key];
    const isInAField = event.target.matches("input, textarea, select, dialog *");
    if (key === "escape") event.target.blur?.();
    if (isInAField || MODIFIERS.includes(key) || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    if (key.length > 1) pressNamedKey(event, command);
    else pressCharacter(event, command);
  });
}

function pressCharacter(event, command) {
  const isHasty = command?.changes && event.timeStamp - commandedAt < WAIT_MS; // nobody judges what has only just appeared
  if (!command || isHasty || event.timeStamp - typedAt < TYPING_MS) {
    typedAt = event.timeStamp;
    return dropPending();
  }
  event.preventDefault();
  if (command.changes || command.movesOn) commandedAt = event.timeStamp;
  if (command.changes || (command.movesOn && pending.length)) {
    pending.push(command);
    clearTimeout(timer);
    timer = setTimeout(() => pending.splice(0).forEach((one) => one.run()), WAIT_MS);
  } else {
    dropPending();
    command.run();
  }
}

// Enter belongs to whatever button or link has the focus.
function pressNamedKey(event, command) {
  dropPending();
  const isTheControls = event.key === "Enter" && event.target.matches("a, button, audio");
  if (!command || isTheControls || event.timeStamp - typedAt < TYPING_MS) return;
  event.preventDefault();
  command.run();
}

function dropPending() {
  if (pending.length) toast("Another key followed at once, so the alarm was not changed.", true);
  pending = [];
  clearTimeout(timer);
}
