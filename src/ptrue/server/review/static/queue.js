import { call } from "./api.js";
import { $, count, html, show, when } from "./dom.js";

const SPEAKERS = { system: "System", user: "User", assistant: "Assistant", tool: "Tool result" };

// The places count code points, as Python does, and JavaScript's strings do not.
function marked(text, stretches) {
  const letters = Array.from(text), pieces = [];
  let done = 0;
  for (const [start, end] of stretches) {
    pieces.push(letters.slice(done, start).join(""), html("mark", {}, letters.slice(start, end).join("")));
    done = end;
  }
  return [...pieces, letters.slice(done).join("")];
}

function block(kind, caption, text, stretches = []) {
  const body = text.trim()
    ? html("div", { class: "text", dir: "auto" }, ...marked(text, stretches))
    : html("div", { class: "text note" }, "(empty)");
  return html("div", { class: `turn ${kind}` }, html("div", { class: "caption" }, caption), body);
}

function turn(message) {
  const calls = (message.tool_calls ?? []).map(({ function: { name, arguments: given } }) =>
    `${name}(${typeof given === "string" ? given : JSON.stringify(given ?? {})})`);
  const text = [message.content, ...calls].filter(Boolean).join("\n");
  return block(message.role, SPEAKERS[message.role], text);
}

function about(item) {
  if (item.where) return [item.where];
  if (item.audit) return ["Random audit", when(item.time)];
  const confidence = item.confidence === null ? "none" : item.confidence.toFixed(2);
  return ["Sent for review", when(item.time), `confidence ${confidence}`, item.reason];
}

export class Queue {
  item = null;
  #after = null; // The place of the last item skipped.
  #history = [];
  #busy = false;
  #status = null;
  #onStatus;

  constructor(attempt, onStatus) {
    this.#onStatus = onStatus;
    const act = (action) => async () => {
      if (this.#busy) return;
      this.#busy = true;
      $("queue").ariaBusy = "true";
      await attempt(action);
      this.#busy = false;
      $("queue").ariaBusy = "false";
    };
    this.refresh = act(() => this.item || this.#next());
    $("right").onclick = act(() => this.#mark(true));
    $("wrong").onclick = act(() => this.#mark(false));
    $("skip").onclick = act(() => this.#skip());
    $("undo").onclick = act(() => this.#undo());
    $("again").onclick = $("order").onchange = act(() => this.#restart());
    $("correction").oninput = () => ($("right").disabled = Boolean($("correction").value.trim()));
    document.addEventListener("keydown", (event) => this.#press(event));
  }

  update(status) {
    this.#status = status;
    const file = status.mode === "label";
    $("order").hidden = $("correcting").hidden = file;
    $("progress").hidden = !file;
    if (file) {
      const done = status.total - status.waiting;
      Object.assign($("bar"), { max: status.total, value: done });
      $("done").textContent = `${count(done)} of ${count(status.total)} labelled`;
    }
  }

  #press(event) {
    if ($("queue").hidden || event.repeat || event.altKey) return;
    const modified = event.ctrlKey || event.metaKey;
    if (event.target === $("correction")) {
      if (event.key === "Escape") event.target.blur();
      if (event.key === "Enter" && modified) $("wrong").click();
      return;
    }
    const id = { r: "right", w: "wrong", s: "skip", u: "undo", c: "correction" }[
      event.key.toLowerCase()
    ];
    if (modified || !id || !$(id).offsetParent) return;
    event.preventDefault();
    if (id === "correction") $(id).focus();
    else $(id).click();
  }

  async #mark(correct) {
    const { item } = this;
    const correction = $("correction").value;
    this.#onStatus(await call("label", { id: item.id, correct, correction }));
    this.#remember({ item, correction, labelled: true }, `Marked ${correct ? "right" : "wrong"}`);
    // The server stops once a file is done, so there is nothing more to ask of it.
    if (this.#status.mode === "label" && !this.#status.waiting) this.#display(null);
    else await this.#next();
  }

  async #skip() {
    this.#remember({ item: this.item, correction: $("correction").value }, "Skipped");
    this.#after = this.item.place;
    await this.#next();
  }

  async #undo() {
    const { item, correction, labelled, after } = this.#history.at(-1);
    try {
      if (labelled) this.#onStatus(await call("label", { id: item.id, correct: null }));
    } catch (error) {
      if (error.status === 404) this.#history = []; // It has expired.
      $("undo").disabled = !this.#history.length;
      throw error;
    }
    this.#history.pop();
    this.#after = after;
    $("undo").disabled = !this.#history.length;
    $("saved").textContent = "Undone";
    this.#display(item, correction);
  }

  async #restart() {
    this.#after = null;
    this.#history.forEach((step) => (step.after = null));
    await this.#next();
  }

  #remember(step, words) {
    this.#history = [...this.#history.slice(-99), { ...step, after: this.#after }];
    $("undo").disabled = false;
    $("saved").textContent = words;
  }

  async #next() {
    const after = this.#after === null ? "" : `&after=${this.#after}`;
    const { item } = await call(`next?audits_only=${$("order").value === "audits"}${after}`);
    this.#display(item);
  }

  #display(item, correction = "") {
    this.item = item;
    $("item").hidden = !item;
    $("empty").hidden = Boolean(item);
    if (!item) return this.#sayEmpty();
    $("about").textContent = about(item).filter(Boolean).join(" · ");
    show("conversation", ...item.messages.map(turn));
    show(
      "given",
      item.context && block("context", "Context", item.context),
      item.references.length && block("context", "Reference", item.references.join("\n")),
      block("answer", item.tool_call ? "Tool call to judge" : "Answer to judge", item.answer, item.unsupported),
    );
    $("conversation").scrollTop = $("conversation").scrollHeight;
    $("correction").value = correction;
    $("correction").oninput();
    $("correction").blur();
    scrollTo(0, 0);
  }

  #sayEmpty() {
    const { mode, waiting, output } = this.#status;
    const skipped = this.#after !== null && waiting > 0;
    let words = ["Nothing to review", "New items will appear here as they arrive."];
    if (skipped) words = ["End of the queue", "What you skipped is still waiting."];
    else if (mode === "label") {
      words = ["All labelled", `The rows are in ${output}. You can close this page.`];
      $("undo").disabled = true;
    }
    [$("empty-title").textContent, $("empty-note").textContent] = words;
    $("again").hidden = !skipped;
  }
}
