"use strict";
const byId = (id) => document.getElementById(id);

function download(blob, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// An export is dark on white in either theme, and leaves out the slider's marker.
function standalone(svg) {
  const copy = svg.cloneNode(true);
  copy.querySelector("#marker")?.remove();
  copy.setAttribute("stroke-linejoin", "round");
  return new XMLSerializer().serializeToString(copy).replace(/var\(--\w+, (#\w+)\)/g, "$1");
}

async function asPng(svg) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(standalone(svg))}`;
  await image.decode();
  const canvas = document.createElement("canvas");
  canvas.width = Math.round(svg.viewBox.baseVal.width * 4);
  canvas.height = Math.round(svg.viewBox.baseVal.height * 4);
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/png"));
}

for (const button of document.querySelectorAll("button[data-format]")) {
  const figure = button.closest("figure");
  const { format } = button.dataset;
  button.addEventListener("click", async () => {
    const svg = figure.querySelector("svg");
    const blob =
      format === "png" ? await asPng(svg) : new Blob([standalone(svg)], { type: "image/svg+xml" });
    download(blob, `${figure.id}.${format}`);
  });
}

const data = JSON.parse(byId("stops").textContent);
const slider = byId("slider");
const marker = document.createElementNS("http://www.w3.org/2000/svg", "circle");
marker.id = "marker";
marker.setAttribute("r", 6);
byId("risk").querySelector("svg").append(marker);

// From the outline's own numbers: getBBox gives nothing while a notebook's frame is hidden.
const corners = byId("risk-area").querySelector("path").getAttribute("d").match(/[\d.]+/g);
const [left, bottom, right, , , ceiling] = corners.map(Number);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const count = (number) => number.toLocaleString("en");

// With no stop it shows the report's own gate, which need not be a single threshold.
function show(stop) {
  const [threshold, accepted, wrong] = data.stops[stop] ?? data.own;
  const certified = data.certified && stop === undefined;
  slider.value = stop ?? data.start;
  byId("threshold").textContent = threshold;
  slider.setAttribute("aria-valuetext", threshold);
  byId("accepted").textContent = `${percent(accepted / data.rows)} (${count(accepted)})`;
  byId("wrong").textContent = accepted ? `${percent(wrong / accepted)} (${count(wrong)})` : "none";
  byId("certified").hidden = !certified;
  byId("uncertified").hidden = certified || !accepted;
  byId("unreachable").hidden = true;
  byId("reset").disabled = stop === undefined;
  const height = Math.min(1, wrong / (accepted || 1) / data.top);
  marker.setAttribute("cx", left + ((right - left) * accepted) / data.rows / data.right);
  marker.setAttribute("cy", bottom - (bottom - ceiling) * height);
}

const target = byId("target");
target.addEventListener("input", () => {
  if (target.value === "" || target.value === target.defaultValue) return show();
  const keeps = ([, accepted, wrong]) =>
    accepted >= data.fewest && wrong / accepted <= target.value / 100 + 1e-12;
  const stop = data.stops.findIndex(keeps);
  if (stop >= 0) show(stop);
  byId("unreachable").hidden = stop >= 0;
  byId("reset").disabled = false;
});
slider.addEventListener("input", () => {
  target.value = "";
  show(Number(slider.value));
});
byId("reset").addEventListener("click", () => {
  target.value = target.defaultValue;
  show();
});
show();
