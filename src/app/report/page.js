// Shows values on hover. Users' text reaches the page only as text nodes.
"use strict";
const tip = document.getElementById("tip");

function rowsAt(chart, event) {
  const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
  return [...chart.querySelectorAll("polyline")].reverse().flatMap((line) => {
    const points = [...line.points];
    if (!points.length) return [];
    const distances = points.map((point) => Math.abs(point.x - x));
    const nearest = distances.indexOf(Math.min(...distances));
    const [step, value] = line.dataset.values.split(" ")[nearest].split(",");

    const mark = document.createElementNS(chart.namespaceURI, "circle");
    const attributes = { class: "mark", cx: points[nearest].x, cy: points[nearest].y, r: 4 };
    for (const [name, setting] of Object.entries(attributes)) mark.setAttribute(name, setting);
    line.after(mark);

    const row = document.createElement("div");
    const swatch = document.createElement("i");
    swatch.className = line.parentNode.getAttribute("class");
    row.append(swatch, `${Number(value)} at step ${step}   ${line.dataset.name}`);
    return [row];
  });
}

document.addEventListener("pointermove", (event) => {
  document.querySelectorAll(".mark").forEach((mark) => mark.remove());
  const under = document.elementFromPoint(event.clientX, event.clientY);
  const chart = under?.closest(".chart");
  const text = under?.closest("[data-tip]")?.dataset.tip;
  tip.hidden = !chart && !text;
  if (tip.hidden) return;
  tip.replaceChildren(...(chart ? rowsAt(chart, event) : [text]));
  tip.style.left = "0";
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.max(0, Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4))}px`;
});
