// All subsystems of one log on one axis. The axis counts rows, so that a gap takes no room.

const MISSING = 65535, GUTTER = 92, AXIS = 22, TITLE = 17, RIBBON = 9, FEWEST_ROWS = 10;
const INKS = ["#1c2128", "#0a5ca8"];
const canvas = byId("lanes"), pen = canvas.getContext("2d");
const view = { log: null, from: 0, to: 1, width: 1, chosen: null, drag: null };

const xOf = (row) => GUTTER + ((row - view.from) / (view.to - view.from)) * view.width;
const rowAt = (x) => view.from + ((x - GUTTER) / view.width) * (view.to - view.from);
const stripHeight = () => Math.min(Math.max(470 / view.log.lanes.flatMap((lane) => lane.signals).length, 30), 130) | 0;
const laneHeight = (lane) => TITLE + RIBBON + lane.signals.length * stripHeight();

function timeAt(row) {
  const [first, last, start, end] = view.log.sequences.findLast(([first]) => first <= row) ?? view.log.sequences[0];
  return start - view.log.origin + (row - first) * (last > first ? (end - start) / (last - first) : view.log.period);
}

function showRows(from, to, log = view.log) {
  const span = Math.min(Math.max(to - from, FEWEST_ROWS), log.rows);
  view.log = log;
  view.from = Math.min(Math.max((from + to - span) / 2, 0), log.rows - span);
  view.to = view.from + span;
  const decimals = decimalsOf((span * log.period) / 100);
  byId("log").value = log.order;
  byId("range").value = `${timeAt(view.from).toFixed(decimals)} to ${timeAt(view.to).toFixed(decimals)} s`;
  byId("origin").textContent = `Times are seconds after ${log.origin} on the log's clock.`;
  draw();
}

const showLog = (log) => showRows(0, log.rows, log);

function zoom(factor, row = (view.from + view.to) / 2) {
  showRows(row - (row - view.from) * factor, row + (view.to - row) * factor);
}

const pan = (rows) => showRows(view.from + rows, view.to + rows);

function draw() {
  const ratio = window.devicePixelRatio, width = canvas.clientWidth;
  const height = view.log.lanes.reduce((sum, lane) => sum + laneHeight(lane), AXIS);
  Object.assign(canvas, { width: width * ratio, height: height * ratio }).style.height = `${height}px`;
  view.width = Math.max(width - GUTTER - 1, 1);
  pen.scale(ratio, ratio);
  scaleSignals(view.log.lanes);
  let top = 0;
  for (const lane of view.log.lanes) {
    lane.top = top;
    drawLane(lane, top + TITLE, laneHeight(lane) - TITLE);
    top += laneHeight(lane);
  }
  drawAxis(top);
  if (view.drag?.selecting) {
    pen.fillStyle = "#0a5ca833";
    pen.fillRect(view.drag.x, 0, view.drag.now - view.drag.x, top);
  }
}

function write(text, x, y, { colour = "#57606a", align = "left", font = "11px", most } = {}) {
  Object.assign(pen, { fillStyle: colour, textAlign: align, font: `${font} system-ui, sans-serif` });
  pen.fillText(text, x, y, most);
}

// Pixels, and never so few that a short fault vanishes.
function extent(event) {
  const left = Math.max(Math.floor(xOf(event.first)), GUTTER);
  const right = Math.min(Math.floor(xOf(event.last + 1)), GUTTER + view.width);
  return [left, Math.max(right - left, event.mode.notable ? 2 : 1)];
}

function drawLane(lane, top, height) {
  const title = lane.subsystem === ground ? "ground or slope: the load that all wheels share, over nominal" : lane.subsystem.name;
  write(title, GUTTER, top - 4, { colour: INKS[0], font: "600 12px" });
  const visible = lane.events.filter((event) => event.last + 1 > view.from && event.first < view.to);
  for (const notable of [false, true]) {
    let reached = 0;
    for (const event of visible) {
      const [left, width] = extent(event);
      if (event.mode.notable !== notable || left + width <= reached) continue;
      reached = left + width;
      pen.fillStyle = `${event.mode.look.colour}48`;
      pen.fillRect(left, top + RIBBON, width, height - RIBBON);
      pen.fillStyle = width < 5 ? event.mode.look.colour : event.mode.look.pattern;
      pen.fillRect(left, top, width, RIBBON);
    }
  }
  const strip = stripHeight();
  lane.signals.forEach((signal, i) => drawSignal(signal, top + RIBBON + i * strip, strip, INKS[i % 2]));
  pen.strokeStyle = "#c4ccd4";
  pen.strokeRect(GUTTER + 0.5, top - 0.5, view.width, height);
  for (const event of visible.filter((each) => each.label || each === view.chosen)) {
    const [left, width] = extent(event);
    pen.strokeStyle = INKS[0];
    pen.setLineDash(event === view.chosen ? [] : [3, 2]);
    pen.strokeRect(left - 0.5, top - 0.5, width + 1, height);
    pen.setLineDash([]);
    if (event.label) write(event.label, left + 3, top + RIBBON + 11, { colour: INKS[0], font: "600 11px" });
  }
}

const valueOf = (signal, level) => signal.low + (level / (MISSING - 1)) * (signal.high - signal.low);

// The least and greatest value under each pixel, as [x, least, greatest].
function columnsOf(signal) {
  const { levels, stride } = signal, lows = levels[0], highs = levels.at(-1), columns = [];
  const stop = Math.min(Math.ceil(view.to / stride) + 1, lows.length);
  for (let bin = Math.max(Math.floor(view.from / stride) - 1, 0), column; bin < stop; bin++) {
    if (lows[bin] === MISSING) continue;
    const x = Math.floor(xOf((bin + 0.5) * stride));
    if (column?.[0] !== x) columns.push((column = [x, lows[bin], highs[bin]]));
    if (lows[bin] < column[1]) column[1] = lows[bin];
    if (highs[bin] > column[2]) column[2] = highs[bin];
  }
  return columns.map(([x, low, high]) => [x, valueOf(signal, low), valueOf(signal, high)]);
}

// Wheels share their scales, so that they can be compared. A lone spike may run off the edge.
function scaleSignals(lanes) {
  const groups = new Map();
  for (const { subsystem, signals } of lanes) {
    const isWheel = subsystem !== ground && subsystem.modes[0].kind;
    for (const signal of signals) {
      const key = isWheel ? signal.name : signal;
      signal.columns = columnsOf(signal);
      if (signal.columns.length) groups.set(key, [...(groups.get(key) ?? []), signal]);
    }
  }
  for (const signals of groups.values()) {
    const extreme = (side, way, share) => way * Math.min(...signals.map(({ columns }) =>
      Float64Array.from(columns, (column) => way * column[side]).sort()[Math.floor(share * columns.length)]));
    const [least, most, low, high] = [0, 0.01].flatMap((share) => [extreme(1, 1, share), extreme(2, -1, share)]);
    const room = signals.length > 1 ? Math.max((high - low) / 5, (most - least) / 10) : Infinity;
    for (const signal of signals) signal.range = [Math.max(least, low - room), Math.min(most, high + room)];
  }
}

function drawSignal(signal, top, height, ink) {
  const name = signal.name.length > 16 ? `…${signal.name.slice(-15)}` : signal.name;
  write(name, 0, top + height / 2 + 4, { colour: ink, most: height > 50 ? GUTTER - 6 : 58 });
  if (!signal.columns.length) return;
  const { columns, range: [least, most] } = signal;
  const yOf = (value) => top + 3 + (height - 6) * (most > least ? (most - value) / (most - least) : 0.5);
  const label = (value) => brief(Math.abs(value) < (signal.high - signal.low) / MISSING ? 0 : value);
  write(label(most), GUTTER - 3, top + 10, { align: "right", font: "9px" });
  write(label(least), GUTTER - 3, top + height - 3, { align: "right", font: "9px" });
  // A slow signal's samples are joined, but not across a stretch with none.
  const gap = Math.max((3 * signal.stride * view.width) / (view.to - view.from) / Math.max(1 - signal.missing, 0.01), 3);
  pen.save();
  pen.beginPath();
  pen.rect(GUTTER, top, view.width, height);
  pen.clip();
  pen.beginPath();
  columns.forEach(([x, low, high], i) => {
    if (!i || x - columns[i - 1][0] > gap) pen.moveTo(x, yOf(low));
    const falling = i && columns[i - 1][1] + columns[i - 1][2] > low + high;
    for (const value of falling ? [high, low] : [low, high]) pen.lineTo(x + 0.5, yOf(value));
  });
  Object.assign(pen, { strokeStyle: ink, lineJoin: "bevel" }).stroke();
  pen.restore();
}

function drawAxis(bottom) {
  const wanted = ((view.to - view.from) * view.log.period * 80) / view.width, decade = 10 ** Math.floor(Math.log10(wanted));
  const step = decade * [1, 2, 5, 10].find((each) => each * decade >= wanted);
  let free = 0;
  for (const [first, last] of view.log.sequences) {
    const from = Math.max(first, view.from), to = Math.min(last, view.to);
    if (from > to) continue;
    pen.fillStyle = INKS[0];
    if (first > view.from) for (let y = 0; y < bottom; y += 6) pen.fillRect(Math.floor(xOf(first)), y, 1, 3);
    const start = timeAt(from), end = timeAt(to);
    for (let tick = Math.ceil(start / step); tick * step < end; tick++) {
      const x = Math.floor(xOf(from + ((tick * step - start) / (end - start)) * (to - from)));
      if (x < free || x > GUTTER + view.width - 20) continue;
      free = x + 60;
      write(`${(tick * step).toFixed(decimalsOf(step))} s`, x, bottom + 17, { align: "center" });
      pen.fillRect(x, bottom, 1, 5);
    }
  }
}

function under({ offsetX, offsetY }) {
  const lane = view.log.lanes.findLast((each) => each.top <= offsetY), row = rowAt(offsetX);
  if (!lane || offsetX < GUTTER) return {};
  const slack = (2 * (view.to - view.from)) / view.width;
  const near = (event, reach) => event.first - reach <= row && row < event.last + 1 + reach;
  const event = lane.events.find((each) => each.mode.notable && near(each, slack)) ?? lane.events.find((each) => near(each, 0));
  return { lane, row, event };
}

function showTip(pointer) {
  const { lane, row, event } = under(pointer), tip = byId("tip");
  tip.hidden = !lane;
  if (!lane) return;
  const lines = [`${timeAt(row).toFixed(decimalsOf(view.log.period))} s`];
  if (event) lines.push(`${event.mode.text} for ${brief(secondsOf(event))} s`);
  for (const signal of lane.signals) {
    const levels = signal.levels.map((each) => each[Math.floor(row / signal.stride)]);
    if (levels[0] < MISSING) lines.push(`${signal.name}: ${[...new Set(levels.map((level) => brief(valueOf(signal, level))))].join(" to ")}`);
  }
  tip.textContent = lines.join("\n");
  const flipped = pointer.offsetX + tip.offsetWidth + 20 > canvas.clientWidth;
  tip.style.left = `${pointer.offsetX + (flipped ? -tip.offsetWidth - 12 : 12)}px`;
  tip.style.top = `${pointer.offsetY + 12}px`;
}

canvas.onpointerdown = (pointer) => {
  if (pointer.button) return;
  canvas.setPointerCapture(pointer.pointerId);
  view.drag = { x: pointer.offsetX, now: pointer.offsetX, panning: pointer.shiftKey };
};
canvas.onpointermove = (pointer) => {
  const drag = view.drag;
  if (!drag) return showTip(pointer);
  byId("tip").hidden = true;
  const moved = rowAt(drag.now) - rowAt(pointer.offsetX);
  drag.now = pointer.offsetX;
  drag.selecting = !drag.panning && Math.abs(drag.now - drag.x) > 4;
  if (drag.panning) pan(moved);
  else draw();
};
canvas.onpointerup = (pointer) => {
  const drag = view.drag, { event } = under(pointer);
  view.drag = null;
  if (drag?.selecting) showRows(rowAt(Math.min(drag.x, drag.now)), rowAt(Math.max(drag.x, drag.now)));
  else if (drag && !drag.panning && event) choose(event);
};
canvas.onpointercancel = () => { view.drag = null; draw(); };
canvas.onpointerleave = () => { byId("tip").hidden = true; };
canvas.ondblclick = byId("zoom-all").onclick = () => showLog(view.log);
canvas.addEventListener("wheel", (wheel) => {
  if (wheel.ctrlKey || wheel.metaKey) zoom(Math.exp(Math.min(Math.max(wheel.deltaY / 100, -0.4), 0.4)), rowAt(wheel.offsetX));
  else if (Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY)) pan(rowAt(wheel.deltaX) - rowAt(0));
  else return;
  wheel.preventDefault();
}, { passive: false });
canvas.onkeydown = (press) => {
  const step = (view.to - view.from) / 5;
  const actions = { "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2), ArrowLeft: () => pan(-step), ArrowRight: () => pan(step) };
  if (!press.ctrlKey && !press.metaKey) actions[press.key]?.();
};
byId("zoom-in").onclick = () => zoom(0.5);
byId("zoom-out").onclick = () => zoom(2);
byId("log").append(...data.logs.map((log) => new Option(log.name, log.order)));
byId("log").hidden = data.logs.length < 2;
byId("log").onchange = ({ target }) => showLog(data.logs[target.value]);
window.onresize = draw;
