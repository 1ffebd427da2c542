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

function show() {
  const [threshold, accepted, wrong] = data.stops[slider.value];
  const moved = Number(slider.value) !== data.start;
  const certified = data.certified && !moved;
  const shown = certified ? threshold.toFixed(3) : String(threshold);
  byId("threshold").textContent = shown;
  slider.setAttribute("aria-valuetext", shown);
  byId("accepted").textContent = `${percent(accepted / data.rows)} (${count(accepted)})`;
  byId("wrong").textContent = `${percent(wrong / accepted)} (${count(wrong)})`;
  byId("certified").hidden = !certified;
  byId("uncertified").hidden = certified;
  byId("reset").disabled = !moved;
  marker.setAttribute("cx", left + ((right - left) * accepted) / data.scored / data.right);
  marker.setAttribute("cy", bottom - (bottom - ceiling) * Math.min(1, wrong / accepted / data.top));
}

slider.addEventListener("input", show);
byId("reset").addEventListener("click", () => {
  slider.value = data.start;
  show();
});
for (const element of document.querySelectorAll(".scripted")) element.hidden = false;
show();
