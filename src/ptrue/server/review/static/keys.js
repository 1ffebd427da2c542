// A lone letter is a shortcut. Letters in quick succession are a word, and give no verdict.

import { $ } from "./dom.js";

const BUTTONS = { r: "right", w: "wrong", s: "skip", u: "undo", c: "correction" };
const ALONE_MS = 250;
const WORD_ENDS_MS = 1000;

// On a layout without Latin letters, the key's place stands for its letter.
const letterOf = ({ key, code }) => (/^[ -~]$/.test(key) ? key : code.replace(/^Key/, "")).toLowerCase();

export function listenForKeys(isBusy, waitFor) {
  let first = null;
  let typingUntil = 0;
  document.addEventListener("keydown", (event) => {
    if ($("queue").hidden || event.repeat || event.altKey) return;
    const box = $("correction"), modified = event.ctrlKey || event.metaKey;
    if (event.target === box) {
      if (event.key === "Escape") box.blur();
      if (event.key === "Enter" && modified) $("wrong").click();
      return;
    }
    const named = /^[A-Z][A-Za-z0-9]+$/.test(event.key);
    if (modified || named || (event.key === " " && !first)) return;
    const id = BUTTONS[letterOf(event)];
    if (first || isBusy() || event.timeStamp < typingUntil || !id) {
      typingUntil = event.timeStamp + WORD_ENDS_MS;
      if (first) first.cancelled = true;
      if (box.offsetParent && !isBusy()) {
        box.value += first?.key ?? "";
        box.focus();
      }
      first = null;
    } else if (id === "correction") {
      event.preventDefault();
      box.focus();
    } else {
      const own = (first = { key: event.key });
      waitFor(new Promise((done) => setTimeout(done, ALONE_MS)), () => {
        if (own.cancelled) return;
        first = null;
        if ($(id).offsetParent) $(id).click();
      });
    }
  });
}
