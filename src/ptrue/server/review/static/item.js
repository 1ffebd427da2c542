import { $, html, show, when } from "./dom.js";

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

function sources({ context, passages }) {
  if (!passages.length) return context && block("context", "Context", context);
  const items = passages.map((text) => html("li", { dir: "auto" }, text));
  return html("div", { class: "turn context" },
    html("div", { class: "caption" }, "Passages"), html("ol", { class: "text" }, ...items));
}

export const verdictName = (verdict) => ({ true: "Right", false: "Wrong", skip: "Skipped" })[verdict];

export function showItem(item, question) {
  $("about").textContent = [item.route, ...about(item)].filter(Boolean).join(" · ");
  show("conversation", ...item.messages.map(turn));
  show(
    "given",
    sources(item),
    item.references.length && block("context", "Reference", item.references.join("\n")),
    block("answer", item.tool_call ? "Tool call to judge" : "Answer to judge", item.answer, item.unsupported),
  );
  $("question").textContent = item.tool_call ? "Are these the right calls, with the right arguments?" : item.question ?? question;
  const asked = [...$("conversation").querySelectorAll(".user")].at(-1);
  $("conversation").scrollTop = asked?.offsetTop ?? 0;
  scrollTo(0, 0);
}
