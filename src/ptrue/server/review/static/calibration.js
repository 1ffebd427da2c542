import { $, count, html, note, percent, show, svg, when } from "./dom.js";

const CAUSES = {
  prompt_changed: "the client's prompt differs from the profile's",
  settings_changed: "the request's settings differ from the profile's",
  model_changed: "another model answered",
  manual_threshold: "the threshold was set by hand",
  uncertified_profile: "the profile has not been certified on your answers",
  unfamiliar: "the question is unlike those of the calibration",
};

function tile(caption, value, detail, kind = "") {
  return html("div", { class: `card tile ${kind}` },
    html("div", { class: "caption" }, caption), html("strong", {}, value), note(detail));
}

function tiles({ decisions, threshold, risk, observed_risk: seen, labelled, audit_rate, uncertified }) {
  const total = decisions.accept + decisions.abstain + decisions.review;
  const gate = threshold === null ? "No threshold" : `Threshold ${+threshold.toFixed(3)}`;
  const outside = uncertified.count / Math.max(1, decisions.accept);
  const reach = outside ? `, for only ${percent(1 - outside)} of accepted answers` : ", certified";
  return [
    tile("Promised risk", risk === null ? "None" : percent(risk),
      `${gate}${risk === null ? ", so nothing is certified" : reach}`),
    seen
      ? tile("Observed risk", percent(seen.share),
        `${count(seen.count)} wrong of ${count(seen.n)} accepted audits; 95% interval ` +
        `${percent(seen.low)} to ${percent(seen.high)}`,
        risk !== null && seen.low > risk ? "broken" : "")
      : tile("Observed risk", "Unknown", "No certified, accepted audit is labelled yet"),
    tile("Coverage", total ? percent(decisions.accept / total) : "Unknown",
      `${count(decisions.accept)} of ${count(total)} ${decisions.unscored ? "scored " : ""}answers accepted`),
    tile("Audits labelled", count(labelled), `${percent(audit_rate)} of answers are drawn`),
  ];
}

function outsideThePromise({ decisions, threshold, uncertified }) {
  const { count: n, causes, observed_risk: seen } = uncertified;
  const released = threshold === null ? decisions.review + decisions.accept : decisions.accept;
  const why = Object.entries(causes).map(([code, times]) =>
    `${CAUSES[code] ?? code.replaceAll("_", " ")} (${count(times)})`);
  return [
    html("h2", {}, `${percent(n / Math.max(n, released))} of released answers are not certified`),
    html("p", {}, `${threshold === null ? "With no threshold, every answer is released. " : ""}` +
      `No guarantee covers these ${count(n)}, and the risk alarm does not watch them.`),
    why.length && html("p", {}, `Why: ${why.join("; ")}.`),
    html("p", {}, seen
      ? `${count(seen.count)} of the ${count(seen.n)} that were audited are wrong: ` +
        `${percent(seen.share)}, with a 95% interval of ${percent(seen.low)} to ${percent(seen.high)}.`
      : "None of them has been audited yet."),
  ];
}

function diagram(bins, threshold) {
  const x = (value) => 52 + 290 * value;
  const y = (value) => 312 - 290 * value;
  const line = (kind, x1, y1, x2, y2) =>
    svg("line", { class: kind, x1: x(x1), y1: y(y1), x2: x(x2), y2: y(y2) });
  const label = (text, left, top, more = {}) =>
    svg("text", { x: left, y: top, "text-anchor": "middle", ...more }, text);
  const ticks = [0, 0.25, 0.5, 0.75, 1].flatMap((tick) => [
    line("grid", 0, tick, 1, tick),
    label(percent(tick), x(tick), y(0) + 18),
    label(percent(tick), x(0) - 7, y(tick) + 4, { "text-anchor": "end" }),
  ]);
  const points = bins.flatMap(({ confidence, share, low, high, count: right, n }) => [
    line("interval", confidence, low, confidence, high),
    svg("circle", { cx: x(confidence), cy: y(share), r: 4.5 },
      svg("title", {}, `${right} right of ${n}`)),
  ]);
  const gate = threshold === null ? [] : [
    line("threshold", threshold, 0, threshold, 1), label("threshold", x(threshold), y(1) - 7),
  ];
  return svg("svg", { viewBox: "0 0 372 356", role: "img", "aria-label": "Reliability diagram" },
    ...ticks, line("diagonal", 0, 0, 1, 1), ...gate, ...points,
    label("Confidence", x(0.5), 350),
    label("Share right", -y(0.5), 11, { transform: "rotate(-90)" }));
}

function table(bins) {
  const row = (tag, ...cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  return html("table", {},
    html("thead", {}, row("th", "Confidence", "Audits", "Right")),
    html("tbody", {}, ...bins.map((bin) =>
      row("td", `${percent(bin.from)} to ${percent(bin.to)}`, count(bin.n), percent(bin.share)))));
}

function bars(decisions) {
  const max = Math.max(1, Object.values(decisions).reduce((sum, value) => sum + value));
  return Object.entries(decisions).flatMap(([name, value]) => [
    html("span", {}, name),
    html("progress", { max, value, class: name, "aria-label": name }),
    html("span", {}, count(value)),
  ]);
}

function opinions({ right, wrong, comments }) {
  return [
    note(`${count(right)} said right and ${count(wrong)} said wrong. ` +
      "Users choose when to speak, so none of this enters the figures above."),
    ...comments.map(({ id, time, correct, comment }) =>
      html("div", { class: "turn" },
        html("div", { class: "caption" }, `${correct ? "Right" : "Wrong"} · ${when(time)} · ${id}`),
        html("div", { class: "text", dir: "auto" }, comment))),
  ];
}

export function showCalibration(overview) {
  const { bins, threshold } = overview;
  show("figures", ...tiles(overview));
  for (const id of ["uncertified", "unwatched"]) {
    $(id).hidden = !overview.uncertified.count;
    if (!$(id).hidden) show(id, ...outsideThePromise(overview));
  }
  $("diagram-note").textContent = bins.length
    ? "Labelled audits, with 95% intervals. Points below the diagonal are overconfident."
    : "Label some audits in the queue, and the diagram will appear here.";
  show("reliability", ...(bins.length ? [diagram(bins, threshold), table(bins)] : []));
  show("decisions", ...bars(overview.decisions));
  show("feedback", ...opinions(overview.feedback));
}
