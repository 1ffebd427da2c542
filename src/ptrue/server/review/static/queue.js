import { call } from "./api.js";
import { $, count, html, note, show } from "./dom.js";
import { showItem, verdictName } from "./item.js";
import { listenForKeys } from "./keys.js";

const SETTLE_MS = 300; // Nobody has read an item this soon, so a verdict is a slip.

export class Queue {
  item = null;
  #after = null; // The place of the last item skipped.
  #history = [];
  #busy = false;
  #shownAt = 0;
  #revising = false;
  #listed = 0;
  #status = null;
  #onStatus;
  #act;

  constructor(attempt, onStatus) {
    this.#onStatus = onStatus;
    const act = (this.#act = (action) => async (event) => {
      if (this.#busy || event?.detail > 1) return;
      this.#setBusy(true);
      await attempt(action);
      await new Promise((done) => setTimeout(done, this.#shownAt + SETTLE_MS - performance.now()));
      this.#setBusy(false);
    });
    this.refresh = () => this.item || act(() => this.#next())();
    $("right").onclick = act(() => this.#mark(true));
    $("wrong").onclick = act(() => this.#mark(false));
    $("skip").onclick = act(() => this.#skip());
    $("undo").onclick = act(() => this.#undo());
    $("again").onclick = $("order").onchange = act(() => this.#restart());
    $("earlier").ontoggle = () => attempt(() => this.#list(0));
    $("older").onclick = act(() => this.#list(this.#listed));
    $("correction").oninput = () => this.#setBusy(this.#busy);
    listenForKeys(() => this.#busy, async (pause, then) => {
      $("queue").ariaBusy = "true";
      await pause;
      $("queue").ariaBusy = String(this.#busy);
      then();
    });
  }

  update(status) {
    this.#status = status;
    const file = status.mode === "label";
    $("order").hidden = $("correcting").hidden = file;
    $("progress").hidden = !file;
    if (file) {
      Object.assign($("bar"), { max: status.total, value: status.labelled });
      $("done").textContent = `${count(status.labelled)} of ${count(status.total)} labelled`;
    }
  }

  #setBusy(busy) {
    this.#busy = busy;
    $("queue").ariaBusy = String(busy);
    $("wrong").disabled = $("skip").disabled = $("again").disabled = busy;
    $("right").disabled = busy || Boolean($("correction").value.trim());
    $("undo").disabled = busy || !this.#history.length || Boolean(this.#status?.finished);
  }

  // The server saves a verdict only if the item still has the one that this page showed.
  async #save(item, correct, correction, seen) {
    try {
      this.#onStatus(await call("label", { id: item.id, correct, correction, seen }));
    } catch (error) {
      if (error.current) {
        const [verdict, theirs] = error.current;
        this.#display({ ...item, verdict, correction: theirs }, correction, true);
      }
      throw error;
    }
  }

  async #mark(correct) {
    const { item } = this;
    const correction = $("correction").value.trim() || null;
    await this.#save(item, correct, correction, [item.verdict, item.correction]);
    this.#remember({ item, given: [correct, correction] }, correct === "skip" ? "Skipped" : `Marked ${correct ? "right" : "wrong"}`);
    // The server stops once a file is done, so there is nothing more to ask of it.
    if (this.#status.finished) return this.#display(null);
    await this.#next();
    await this.#list(0);
  }

  async #skip() {
    if (this.#revising) return this.#next();
    if (this.#status.skips_count) return this.#mark("skip");
    this.#remember({ item: this.item, draft: $("correction").value }, "Skipped");
    this.#after = this.item.place;
    await this.#next();
  }

  async #undo() {
    const { item, given, draft, after } = this.#history.at(-1);
    try {
      if (given) await this.#save(item, item.verdict, item.correction, given);
    } catch (error) {
      if (error.status === 404 || error.current) this.#history.pop();
      throw error;
    }
    this.#history.pop();
    this.#after = after;
    $("saved").textContent = "Undone";
    this.#display(item, given ? given[1] : draft, item.verdict !== null);
    await this.#list(0);
  }

  async #restart() {
    this.#after = null;
    this.#history.forEach((step) => (step.after = null));
    await this.#next();
  }

  #remember(step, words) {
    this.#history = [...this.#history.slice(-99), { ...step, after: this.#after }];
    $("saved").textContent = words;
  }

  async #next() {
    const after = this.#after === null ? "" : `&after=${this.#after}`;
    const { item } = await call(`next?audits_only=${$("order").value === "audits"}${after}`);
    this.#display(item);
  }

  async #list(start) {
    if (!$("earlier").open) return;
    const { items, more } = await call(`earlier?start=${start}`);
    const buttons = items.map((item) => {
      const button = html("button", {},
        html("b", {}, verdictName(item.verdict)), html("span", { dir: "auto" }, item.answer.slice(0, 300)));
      button.onclick = this.#act(() => this.#display(item, item.correction, true));
      return button;
    });
    if (start) $("earlier-list").append(...buttons);
    else show("earlier-list", ...buttons, !items.length && note("There are none yet."));
    this.#listed = start + items.length;
    $("older").hidden = !more;
  }

  #display(item, correction = null, revising = false) {
    this.item = item;
    this.#revising = revising;
    $("item").hidden = !item;
    $("empty").hidden = Boolean(item);
    $("earlier").hidden = Boolean(this.#status.finished);
    if (!item) return this.#sayEmpty();
    showItem(item, this.#status.question);
    const corrected = item.correction ? `, with the correction: ${item.correction}` : ".";
    const counts = this.#status.skips_count ? "A skipped answer counts as wrong in a guarantee." : "";
    $("standing").textContent = item.verdict === null ? counts : `Its verdict is ${verdictName(item.verdict)}${corrected}`;
    $("skip-name").textContent = revising ? "Leave it" : "Skip";
    $("correction").value = correction ?? "";
    $("correction").blur();
    this.#shownAt = performance.now();
  }

  #sayEmpty() {
    const { waiting, held, finished, unfinished } = this.#status;
    const skipped = this.#after !== null && waiting > 0;
    let words = ["Nothing to review", "New items will appear here as they arrive."];
    if (finished) words = ["All labelled", `${finished} You can close this page.`];
    else if (unfinished) words = ["The output is not written", `${unfinished} The verdicts are saved, and this page keeps trying.`];
    else if (held && $("order").value === "audits") {
      words = ["No more audits", `Answers that were sent for review still wait: ${count(held)}. Choose Everything to see them.`];
    } else if (skipped) words = ["End of the queue", "What you skipped is still waiting."];
    else if (waiting) words = ["Others have the rest", "An item comes back if its reviewer leaves."];
    [$("empty-title").textContent, $("empty-note").textContent] = words;
    $("again").hidden = !skipped;
  }
}
