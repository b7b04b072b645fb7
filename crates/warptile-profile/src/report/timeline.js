"use strict";
// Draws only the lanes in view, and at most one item a pixel, so size does not slow it.
const LABELS = 170, AXIS = 22, LANE = 16, GAP = 3, MOST_LISTED = 2000;
// Browsers cap an element's height, so a taller timeline scrolls faster.
const TALLEST = 1e7;
const [START, END, NAME, OWNER, DETAIL, STRIDE] = [0, 1, 2, 3, 4, 5];
const COLOURS = ["#7fb2e5", "#f5a95f", "#86cf8e", "#ee8b8b", "#bda3e3", "#e8d36a", "#73d0cc", "#f0a6cf", "#c4a584", "#b4bcc8"];

const find = (selector) => document.querySelector(selector);
const data = JSON.parse(find("#data").textContent);
const [main, canvas, tip] = ["main", "canvas", "#tip"].map(find);
const pen = canvas.getContext("2d");
const colour = (name) => COLOURS[name % COLOURS.length];

let length = 1;
for (const lane of data.rows.flatMap((row) => row.lanes)) {
  let time = 0;
  for (let at = 0; at < lane.length; at += STRIDE) {
    lane[at + START] = time += lane[at + START];
    lane[at + END] = time += lane[at + END];
  }
  length = Math.max(length, time);
}

// The view: the times at its two edges, and the lanes that the filter leaves.
let from = 0, to = length, lines = [], height = 0, width = 1, pointer = null;

function add(parent, tag, text) {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

function duration(time, step = time / 1000) {
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]].find(([size]) => time >= size) ?? [1, "ns"];
  const digits = size === 1 ? 0 : Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9);
  return `${(time / size).toFixed(Math.max(digits, 0))} ${unit}`;
}

// The first of `count` indices that `test` holds for. It holds for all later ones too.
function first(count, test, low = 0) {
  for (let high = count; low < high; ) {
    const middle = (low + high) >>> 1;
    if (test(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

const timeAt = (x) => from + ((x - LABELS) / width) * (to - from);
const xOf = (time) => LABELS + ((time - from) / (to - from)) * width;
const reaching = (lane, time, low) => first(lane.length / STRIDE, (item) => lane[item * STRIDE + END] >= time, low);
const lineAt = (y) => first(lines.length, (line) => lines[line].top + LANE > y);

function scrolled() {
  const room = Math.min(height, TALLEST) - main.clientHeight;
  return room > 0 ? (main.scrollTop / room) * (height - main.clientHeight) : 0;
}

function arrange() {
  const chosen = find("#group").value;
  [lines, height] = [[], AXIS];
  let previous;
  for (const row of data.rows) {
    if (chosen && row.group !== chosen && row.label !== "launches") continue;
    height += GAP;
    row.lanes.forEach((lane, depth) => {
      lines.push({ row, lane, top: height, opensRow: depth === 0, opensGroup: row.group !== previous });
      previous = row.group;
      height += LANE;
    });
  }
  find("#extent").style.height = `${Math.min(height, TALLEST)}px`;
  draw();
}

function drawLane(lane, y) {
  for (let item = reaching(lane, from); item * STRIDE < lane.length; ) {
    const [start, end, name] = lane.slice(item * STRIDE, item * STRIDE + 3);
    if (start > to) break;
    const left = Math.max(xOf(start), LABELS), right = Math.min(xOf(end), LABELS + width);
    const [text, isMark] = data.names[name];
    pen.fillStyle = colour(name);
    if (isMark) {
      pen.beginPath();
      [[0, 1], [4, LANE - 3], [-4, LANE - 3]].forEach(([dx, dy]) => pen.lineTo(left + dx, y + dy));
      pen.fill();
    } else {
      pen.fillRect(left, y, Math.max(right - left - (right - left > 4), 1), LANE - 1);
      if (right - left > 24 && pen.measureText(text).width < right - left - 6) {
        pen.fillStyle = "#1c2330";
        pen.fillText(text, left + 3, y + 11);
      }
    }
    item = reaching(lane, timeAt(Math.max(right, left + 1)), item + 1);
  }
}

function draw() {
  const [across, down, scale] = [main.clientWidth, main.clientHeight, devicePixelRatio];
  Object.assign(canvas, { width: across * scale, height: down * scale });
  Object.assign(canvas.style, { width: `${across}px`, height: `${down}px` });
  pen.scale(scale, scale);
  pen.font = "11px system-ui, sans-serif";
  width = Math.max(across - LABELS - 8, 1);

  const rough = Math.max(((to - from) / width) * 110, 1), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const ticks = Array.from({ length: (to - from) / step + 1 }, (_, tick) => (Math.ceil(from / step) + tick) * step);
  pen.fillStyle = "#eceff4";
  ticks.forEach((time) => pen.fillRect(xOf(time), AXIS, 1, down));

  const offset = scrolled(), top = lineAt(offset + AXIS);
  for (let line = top; line < lines.length && lines[line].top < offset + down; line++) {
    const { row, lane, opensRow, opensGroup } = lines[line], y = lines[line].top - offset;
    drawLane(lane, y);
    pen.fillStyle = opensGroup ? "#9aa4b3" : "#eceff4";
    if (opensRow) pen.fillRect(0, y - 2, across, 1);
    pen.fillStyle = "#1c2330";
    if (opensGroup || line === top) pen.fillText(row.group, 8, y + 11, 62);
    if (opensRow || line === top) pen.fillText(row.label, 76, y + 11, LABELS - 82);
  }
  pen.fillStyle = "#f6f7fa";
  pen.fillRect(0, 0, across, AXIS);
  pen.fillStyle = "#5b6575";
  ticks.forEach((time) => pen.fillText(duration(time, step), xOf(time) + 3, 15));
  hover();
}

// The item under the pointer, or else the nearest within three pixels.
function pointed() {
  if (!pointer || pointer.x < LABELS - 3 || pointer.y < AXIS) return null;
  const line = lines[lineAt(pointer.y + scrolled())];
  if (!line || line.top > pointer.y + scrolled()) return null;
  const time = timeAt(pointer.x), next = reaching(line.lane, time);
  const distance = (item) => Math.max(item[START] - time, time - item[END]);
  const near = [next - 1, next].filter((item) => item >= 0 && item * STRIDE < line.lane.length);
  const [item] = near.map((item) => line.lane.slice(item * STRIDE, (item + 1) * STRIDE)).sort((a, b) => distance(a) - distance(b));
  return item && distance(item) <= timeAt(pointer.x + 3) - time ? { row: line.row, item } : null;
}

function hover() {
  const found = pointed();
  tip.hidden = !found;
  if (!found) return;
  const { row, item } = found, [name, isMark] = data.names[item[NAME]], [kernel, place] = data.owners[item[OWNER]];
  const when = `at ${duration(item[START], 1)}`;
  const parts = [name, isMark ? when : `${duration(item[END] - item[START], 1)} ${when}`, data.details[item[DETAIL]]];
  tip.textContent = [...parts, `${data.names[kernel][0]}: ${row.group}, ${place}`].filter(Boolean).join("\n");
  const y = pointer.y + canvas.getBoundingClientRect().top;
  tip.style.left = 0;
  tip.style.left = `${Math.max(Math.min(pointer.x + 14, innerWidth - tip.offsetWidth - 20), 0)}px`;
  tip.style.top = `${Math.min(y + 14, innerHeight - tip.offsetHeight - 4)}px`;
}

function show(start, end) {
  const span = Math.min(Math.max(end - start, 32, length / 2 ** 40), Math.max(length, 32));
  from = Math.max(Math.min(start, length - span), 0);
  to = from + span;
  draw();
}

function zoom(factor, centre = pointer ? timeAt(Math.max(pointer.x, LABELS)) : (from + to) / 2) {
  show(centre - (centre - from) * factor, centre + (to - centre) * factor);
}

const pan = (pixels) => show(timeAt(LABELS + pixels), timeAt(LABELS + width + pixels));

canvas.onpointermove = canvas.onpointerdown = (event) => {
  const box = canvas.getBoundingClientRect(), before = pointer;
  pointer = { x: event.clientX - box.left, y: event.clientY - box.top };
  if (event.buttons === 1 && before) pan(before.x - pointer.x);
  else hover();
};
canvas.onpointerleave = () => {
  pointer = null;
  hover();
};
canvas.ondblclick = () => {
  const item = pointed()?.item, margin = item && (item[END] - item[START]) / 20 + 16;
  if (item) show(item[START] - margin, item[END] + margin);
};
canvas.addEventListener("wheel", (event) => {
  if (event.ctrlKey || event.metaKey) zoom(Math.exp(Math.max(Math.min(event.deltaY, 120), -120) / 250));
  else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(event.deltaX || event.deltaY);
  else return;
  event.preventDefault();
}, { passive: false });
onkeydown = (event) => {
  const actions = { w: () => zoom(0.7), s: () => zoom(1 / 0.7), a: () => pan(-width / 8), d: () => pan(width / 8) };
  if (!event.ctrlKey && !event.metaKey && !event.altKey) actions[event.key.toLowerCase()]?.();
};
find("#in").onclick = () => zoom(0.5);
find("#out").onclick = () => zoom(2);
find("#all").onclick = () => show(0, length);
find("#group").onchange = (event) => {
  event.target.blur();
  arrange();
};
main.onscroll = draw;
new ResizeObserver(draw).observe(main);

const groups = new Set(data.rows.filter((row) => row.label !== "launches").map((row) => row.group));
[...groups].slice(0, MOST_LISTED).forEach((group) => add(find("#group"), "option", group));
data.names.slice(0, MOST_LISTED).forEach(([name], at) => (add(find("#legend"), "span", name).style.borderColor = colour(at)));
for (const cells of data.table.slice(0, MOST_LISTED)) {
  const row = add(find("table"), "tr", "");
  cells.forEach((cell) => add(row, "td", cell));
}
if (data.table.length > MOST_LISTED) add(find("details"), "p", "The rest is in summary.txt.");
find("#notes").textContent = data.notes.join("\n");
arrange();
