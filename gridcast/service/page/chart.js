"use strict";
const HOUR = 3600e3;

function shape(name, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return node;
}

function ticks(values, count) {
  const low = Math.min(0, ...values), high = values.some(Boolean) ? Math.max(low + 1e-3, ...values) : 1;
  const rough = (high - low) / count, unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 2.5, 5, 10].find((size) => size * unit >= rough);
  const first = Math.floor(low / step), last = Math.ceil(high / step - 1e-9);
  return Array.from({ length: last - first + 1 }, (_, k) => +((first + k) * step).toPrecision(6));
}

// A line's points are [start, end, value]. A mean is drawn flat over its step, and a level at the step's end.
function outline(line, x, y) {
  let path = "", reached = null;
  for (const [start, end, value] of line.points) {
    const move = reached === start ? "L" : "M";
    if (line.area) path += `M${x(start)},${y(0)}V${y(value)}H${x(end)}V${y(0)}Z`;
    else if (line.level) path += `${move}${x(end)},${y(value)}`;
    else path += `${move}${x(start)},${y(value)}H${x(end)}`;
    reached = end;
  }
  return path;
}

// Panels lie one above another, on one axis of time. `describe` is told the time that is pointed at.
function drawChart(holder, panels, { from, until, now, format, describe }) {
  const width = Math.max(holder.clientWidth, 200), left = 36, heading = 26;
  const x = (time) => +(left + ((width - left) * (time - from)) / (until - from)).toFixed(1);
  const height = panels.reduce((sum, panel) => sum + heading + panel.height, 0);
  const svg = shape("svg", { width, height: height + 20, role: "img", "aria-label": "Planned and measured" });
  svg.append(shape("rect", { class: "ahead", x: x(now), y: heading, width: width - x(now), height: height - heading }));
  const everyHours = [1, 2, 3, 6, 12, 24].find((hours) => x(from + hours * HOUR) - left > 48) ?? 24;
  for (let time = Math.ceil(from / (HOUR / 4)) * (HOUR / 4); time < until; time += HOUR / 4) {
    const [hour, minute] = format(time).split(":").map(Number);
    if (minute || hour % everyHours || x(time) > width - 14) continue;
    svg.append(shape("line", { x1: x(time), x2: x(time), y1: heading, y2: height }));
    svg.append(shape("text", { x: x(time), y: height + 15, "text-anchor": "middle" }, hour ? format(time) : format(time, true).slice(0, 3)));
  }
  let top = 0;
  for (const panel of panels) {
    top += heading;
    const lines = panel.lines.map((line) => ({
      ...line,
      points: line.points
        .filter(([start, end, value]) => value != null && end > from && start < until)
        .map(([start, end, value]) => [Math.max(start, from), Math.min(end, until), value]),
    }));
    const marks = panel.marks ?? ticks(lines.flatMap((line) => line.points.map((point) => point[2])), panel.height / 36);
    const y = (value) => +(top + (panel.height * (marks.at(-1) - value)) / (marks.at(-1) - marks[0])).toFixed(1);
    svg.append(shape("text", { class: "title", x: left, y: top - 7 }, panel.title));
    for (const mark of marks) {
      svg.append(shape("line", { x1: left, x2: width, y1: y(mark), y2: y(mark) }));
      svg.append(shape("text", { x: left - 5, y: y(mark) + 4, "text-anchor": "end" }, mark));
    }
    for (const line of lines) svg.append(shape("path", { class: `${line.kind} ${line.area ? "area" : ""}`, d: outline(line, x, y) }));
    top += panel.height;
  }
  const pointer = shape("line", { class: "now", x1: x(now), x2: x(now), y1: heading, y2: height, opacity: 0.4 });
  svg.append(shape("line", { class: "now", x1: x(now), x2: x(now), y1: heading, y2: height }), pointer);
  svg.onpointermove = svg.onpointerdown = (event) => {
    const at = Math.max(event.clientX - svg.getBoundingClientRect().left, left);
    pointer.setAttribute("transform", `translate(${at - x(now)})`);
    describe(from + ((until - from) * (at - left)) / (width - left));
  };
  holder.replaceChildren(svg);
}

// Each node gives `kw` to the middle, or takes it if that is negative.
function drawFlows(svg, nodes, words) {
  const [cx, cy] = [170, 105], largest = Math.max(1e-9, ...nodes.map((node) => Math.abs(node.kw ?? 0)));
  svg.replaceChildren();
  for (const { name, kind, kw, x, y } of nodes) {
    const group = shape("g", { class: kind }), flows = Math.abs(kw ?? 0) >= 0.05;
    const wire = shape("line", { x1: x, y1: y, x2: cx, y2: cy, class: flows ? "on" : "" });
    group.append(wire);
    if (flows) {
      wire.style.strokeWidth = 1.5 + (4 * Math.abs(kw)) / largest;
      const degrees = (Math.atan2(cy - y, cx - x) * 180) / Math.PI + (kw < 0 ? 180 : 0);
      const transform = `translate(${cx + 0.33 * (x - cx)},${cy + 0.33 * (y - cy)}) rotate(${degrees})`;
      group.append(shape("polygon", { points: "8,0 -6,8 -6,-8", transform }));
    }
    group.append(shape("rect", { x: x - 47, y: y - 22, width: 94, height: 44, rx: 9 }));
    group.append(shape("text", { x, y: y - 5 }, name), shape("text", { class: "value", x, y: y + 13 }, kw == null ? "no reading" : words(Math.abs(kw))));
    svg.append(group);
  }
  svg.append(shape("circle", { class: "load", cx, cy, r: 5, fill: "currentColor" }));
}
