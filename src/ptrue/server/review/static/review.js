import { call, chooseRoute, forgetKey, hasKey, request, setKey, takeKeyFromLink } from "./api.js";
import { showCalibration } from "./calibration.js";
import { $, count, html, note, show, when } from "./dom.js";
import { Queue } from "./queue.js";

const POLL_MS = 10_000;
const ALARMS = {
  risk: "The promised risk is broken",
  drift: "Confidences have drifted",
  unscored: "Answers have no confidence",
  model: "The model has changed",
};
const tabs = document.querySelectorAll("[data-tab]");
const queue = new Queue(attempt, showStatus);
let current = null;
let status = null;

async function attempt(action) {
  try {
    await action();
    $("problem").hidden = true;
  } catch (error) {
    if (error.status === 401) lock();
    $("problem").textContent = error.message;
    $("problem").hidden = false;
  }
}

function select(name) {
  current = name;
  for (const tab of tabs) {
    $(tab.dataset.tab).hidden = tab.dataset.tab !== name;
    tab.ariaCurrent = tab.dataset.tab === name ? "page" : null;
  }
  $("routes").hidden = [null, "queue"].includes(name) || $("route").length < 2;
}

function lock() {
  forgetKey();
  select(null);
  $("tabs").hidden = true;
  $("unlock").hidden = false;
  $("key").focus();
}

function showStatus(latest) {
  const [alarmed, rerouted] = ["alarms", "routes"].map((part) =>
    JSON.stringify(latest[part]) !== JSON.stringify(status?.[part]));
  if (latest.route !== status?.route) forgetCertification();
  status = latest;
  chooseRoute(status.route);
  if (rerouted) showRoutes(status.routes);
  $("route").value = status.route;
  $("title").textContent = $("route").length > 1 ? "" : status.title;
  $("waiting").textContent = count(status.waiting);
  $("tabs").hidden = status.mode === "label";
  queue.update(status);
  if (alarmed || rerouted) showAlarms(status.alarms);
}

function forgetCertification() {
  $("risk").value = "";
  show("outcome");
}

function showRoutes(routes) {
  const total = routes.reduce((sum, { alarms }) => sum + alarms, 0);
  $("alarm-count").textContent = total;
  $("alarm-count").hidden = !total;
  show("route", ...routes.map(({ name, alarms }) => html("option", { value: name },
    alarms ? `${name} (${alarms} ${alarms === 1 ? "alarm" : "alarms"})` : name)));
}

function showAlarms(alarms) {
  const elsewhere = (status.routes ?? []).filter((route) => route.alarms).map(({ name }) => name);
  const cards = alarms.map(({ test, message, time }) => {
    const button = html("button", {}, "Acknowledge");
    button.onclick = () => attempt(async () => showStatus(await call(`acknowledge/${test}`, {})));
    return html("div", { class: "card alarm" },
      html("h2", {}, ALARMS[test]), html("p", {}, message),
      html("div", { class: "row spread" },
        note(`Since ${when(time)}. Acknowledging restarts this test.`), button));
  });
  const calm = html("div", { class: "card empty" },
    html("h2", {}, elsewhere.length ? `No alarms here, but see ${elsewhere.join(", ")}` : "No alarms"),
    note("Confidences and the upstream model are watched on every answer. " +
      "The promised risk is watched only as audits are labelled."));
  show("alarm-list", ...(cards.length ? cards : [calm]));
}

async function showOverview() {
  const overview = await call("overview");
  showCalibration(overview);
  $("recertify").hidden = overview.target_risk === null;
  if (document.activeElement !== $("risk")) $("risk").value ||= overview.target_risk;
  $("exportable").textContent = `Rows to export: ${count(overview.exportable)}. ` +
    `Their text is erased ${+overview.retention_days.toPrecision(3)} days after the answer.`;
}

async function open(name) {
  await attempt(async () => {
    showStatus(await call("status"));
    $("unlock").hidden = true;
    select(name ?? current ?? "queue");
    if (current !== "queue") await showOverview();
  });
  if (current === "queue" && $("problem").hidden) await queue.refresh();
}

function save(blob, name) {
  const url = URL.createObjectURL(blob);
  html("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

const download = async (suffix) =>
  save(await (await request(`audits.${suffix}`)).blob(), `audits.${suffix}`);

async function recertify() {
  const risk = $("risk").valueAsNumber;
  const { summary, profile } = await call(`recertify?risk=${risk}`, {});
  show("outcome", ...summary.map((sentence) => html("p", {}, sentence)));
  if (!profile) return;
  const bytes = Uint8Array.from(atob(profile.content), (letter) => letter.charCodeAt(0));
  save(new Blob([bytes]), `recertified${profile.risk === risk ? "" : ".fallback"}.ptrue`);
}

function start() {
  takeKeyFromLink();
  if (hasKey()) open();
  else lock();
}

for (const tab of tabs) tab.onclick = () => open(tab.dataset.tab);
for (const button of document.querySelectorAll("[data-export]")) {
  button.onclick = () => attempt(() => download(button.dataset.export));
}
$("route").onchange = () => {
  chooseRoute($("route").value);
  open();
};
$("recertify").onsubmit = (event) => {
  event.preventDefault();
  attempt(recertify);
};
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  setKey($("key").value);
  $("key").value = "";
  open();
};
// A failure keeps its message until the next action. Asking for the status keeps this item ours.
setInterval(() => {
  if (!current || status.finished) return;
  const failed = !$("problem").hidden && (queue.item || current === "export");
  if (failed || document.hidden) call("status").catch(() => {});
  else open();
}, POLL_MS);
addEventListener("hashchange", start);
start();
