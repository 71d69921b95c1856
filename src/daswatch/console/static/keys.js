// Single keys as commands. Words that are typed outside a field must do nothing.
//
// A view gives its commands by key. One that `changes` something waits for a moment, and is dropped if more typing
// follows. Any key that is no command is typing, and so is whatever follows it closely.

const WAIT_MS = 400; // few people type more slowly than this
const TYPING_MS = 1500;

let pending = null;
let typedAt = -Infinity;

export function listenForKeys(commandsNow) {
  addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    const command = commandsNow()[key];
    const isInAField = event.target.matches("input, textarea, select, dialog *");
    if (key === "escape") event.target.blur?.();
    if (isInAField || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    if (key.length > 1) return pressNamedKey(event, command);

    const isTyping = event.timeStamp - typedAt < TYPING_MS || !command || (pending && !command.movesOn);
    if (isTyping) {
      typedAt = event.timeStamp;
      clearTimeout(pending?.timer);
      pending = null;
      return;
    }
    event.preventDefault();
    runPending();
    if (command.changes) pending = { command, timer: setTimeout(runPending, WAIT_MS) };
    else command.run();
  });
}

// Enter belongs to whatever button or link has the focus.
function pressNamedKey(event, command) {
  const isTheControls = event.key === "Enter" && event.target.matches("a, button, audio");
  if (!command || isTheControls || event.timeStamp - typedAt < TYPING_MS) return;
  event.preventDefault();
  command.run();
}

function runPending() {
  if (!pending) return;
  const { command, timer } = pending;
  pending = null;
  clearTimeout(timer);
  command.run();
}
