// The page's data, and how each mode looks. Users' text is only ever set as text.

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const ARRAYS = { u1: Uint8Array, u2: Uint16Array, u4: Uint32Array, f4: Float32Array, f8: Float64Array };

function unpacked(_, value) {
  if (value?.base64 === undefined) return value;
  const text = atob(value.base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new ARRAYS[value.type](bytes.buffer);
}

const data = JSON.parse(byId("data").textContent, unpacked);

// Okabe and Ito's colours. Each also has a hatch, so that no two differ by colour alone.
const COLOURS = ["#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#0072b2", "#d55e00", "#f0e442"];
const HATCHES = ["", "M-2 10 10-2M-2 2 2-2M6 10 10 6", "M-2-2 10 10M6-2 10 2M-2 6 2 10", "M0 0 8 8M0 8 8 0", "M4 0V8", "M0 4H8"];
const KIND_LOOKS = {
  nominal: ["#ffffff", 0], idle: ["#ccd2d9", 0], high_load: ["#d55e00", 1],
  low_load: ["#56b4e9", 2], stalled: ["#5b2a6e", 3], unknown: ["#f0e442", 4],
};
const GROUND_LOOKS = { high_load: ["#8c6d31", 5], low_load: ["#66c2a5", 4], stalled: ["#333333", 5] };
const looks = new Map();

function hatched([colour, hatch], ink = "#ffffff") {
  const tile = element("canvas", { width: 8, height: 8 }), pen = tile.getContext("2d");
  Object.assign(pen, { fillStyle: colour, strokeStyle: ink }).fillRect(0, 0, 8, 8);
  pen.stroke(new Path2D(HATCHES[hatch]));
  return { colour, pattern: pen.createPattern(tile, "repeat") };
}

let otherLooks = 0;
function lookOf(name, kind) {
  if (looks.has(name)) return looks.get(name);
  if (name === "unknown") return hatched(KIND_LOOKS.unknown, "#1c2128");
  if (name === kind) return hatched(KIND_LOOKS[kind]);
  const count = otherLooks++;
  return hatched([COLOURS[count % COLOURS.length], (count + (kind ? 5 : 0)) % HATCHES.length]);
}

function paintChip(canvas, look) {
  const pen = Object.assign(canvas, { width: 20, height: 12 }).getContext("2d");
  pen.fillStyle = look.pattern;
  pen.fillRect(0, 0, 20, 12);
  return canvas;
}

const chip = (look) => paintChip(element("canvas", { className: "chip" }), look);

for (const mode of data.subsystems.flatMap((subsystem) => subsystem.modes)) {
  mode.look = lookOf(mode.name, mode.kind);
  looks.set(mode.name, mode.look);
  mode.text = mode.name;
  mode.notable = mode.name === "unknown" || Boolean(mode.kind && !["nominal", "idle"].includes(mode.kind));
}
const ground = {
  name: "all wheels",
  modes: Object.entries(data.groundWords).map(([name, text]) => ({ name, text, kind: name, look: hatched(GROUND_LOOKS[name]), notable: true })),
};
const subsystemAt = (key) => (key === "ground" ? ground : data.subsystems[key]);

// A lane is one subsystem in one log. Its events are in order of their rows.
data.logs.forEach((log, order) => {
  log.order = order;
  log.origin = log.sequences[0][2];
  log.lanes = log.tracks.flatMap((track, index) => {
    if (!track) return [];
    const subsystem = data.subsystems[index], columns = track.events;
    const events = Array.from(columns.first, (first, i) => ({
      log, subsystem, first, last: columns.last[i], start: columns.start[i], end: columns.end[i],
      mode: subsystem.modes[columns.modes[i]], probability: columns.probability[i],
      load: columns.load[i], shared: columns.shared[i],
    }));
    return [{ subsystem, events, signals: track.signals }];
  });
  if (log.sharedLoad) {
    const events = log.ground.map(([first, last, start, end, kind, load]) => ({
      log, subsystem: ground, first, last, start, end, load: load ?? NaN, probability: NaN,
      mode: ground.modes.find((mode) => mode.name === kind),
    }));
    log.lanes.push({ subsystem: ground, events, signals: [log.sharedLoad] });
  }
});

const secondsOf = (event) => (event.last - event.first + 1) * event.log.period;
const decimalsOf = (seconds) => Math.min(Math.max(Math.ceil(-Math.log10(seconds) - 1e-6), 0), 9);
const brief = (value) => String(Number(value.toPrecision(3)));

for (const canvas of document.querySelectorAll("canvas.chip")) {
  const { mode, subsystem } = canvas.dataset;
  paintChip(canvas, subsystem === "ground" ? hatched(GROUND_LOOKS[mode]) : looks.get(mode));
}
const seenModes = new Map(data.subsystems.flatMap((each) => each.modes.filter((mode) => mode.seen).map((mode) => [mode.name, mode])));
byId("legend").append(...[...seenModes.values()].map((mode) => element("span", {}, chip(mode.look), mode.name)));
