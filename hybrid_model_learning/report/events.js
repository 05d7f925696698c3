// The table of events: it filters, sorts, jumps to the timeline, and collects labels.

const PAGE = 12;
const allEvents = data.logs.flatMap((log) => log.lanes.flatMap((lane) => lane.events).sort((a, b) => a.first - b.first));
const isFault = (event) => event.mode.notable && !event.shared && event.subsystem !== ground;
const fixed = (value, decimals, unit = "") => (Number.isFinite(value) ? value.toFixed(decimals) + unit : "");
const timed = (event, seconds) => fixed(seconds, decimalsOf(event.log.period), " s");
const rolls = (event) => ["nominal", "high_load", "low_load"].includes(event.mode.kind);

// Each column's heading, its key for sorting, and its cell.
const COLUMNS = [
  data.logs.length > 1 && ["Log", (e) => e.log.order, (e) => [e.log.name]],
  ["Subsystem", (e) => e.subsystem.name, (e) => [e.subsystem.name]],
  ["Mode", (e) => e.mode.text, (e) => [chip(e.mode.look), e.mode.text, e.shared ? " (on all wheels)" : ""]],
  ["Start", (e) => e.start, (e) => [element("button", { className: "link", title: `${e.start} on the log's clock` }, timed(e, e.start - e.log.origin))]],
  ["Length", (e) => -secondsOf(e), (e) => [timed(e, secondsOf(e))]],
  allEvents.some(rolls) && ["Load over nominal", (e) => (rolls(e) && -e.load) || 0, (e) => [rolls(e) ? fixed(e.load, 1, " ×") : ""]],
  ["Probability", (e) => e.probability || 1, (e) => [fixed(e.probability, 2)]],
  ["Label", (e) => -Boolean(e.label), (e) => (e.subsystem === ground ? [] : [labelInput(e)])],
].filter(Boolean);

const FILTERS = [
  ["faults and unknown", isFault],
  ["every mode", (event) => event.subsystem !== ground],
  ["ground or slope", (event) => event.subsystem === ground],
  ...[...seenModes.keys()].map((name) => [name, (event) => event.subsystem !== ground && event.mode.name === name]),
].filter(([, keeps]) => allEvents.some(keeps));

const table = { rows: [], page: 0, key: null, way: 1, unsaved: false };
const subsystemChoice = byId("which-subsystem"), modeChoice = byId("which-mode");

function filterEvents() {
  const subsystem = data.subsystems[subsystemChoice.value], keeps = FILTERS[modeChoice.value][1], { key, way } = table;
  table.rows = allEvents.filter((event) => keeps(event) && (!subsystem || [subsystem, ground].includes(event.subsystem)));
  if (key) table.rows.sort((a, b) => way * ((key(a) > key(b)) - (key(a) < key(b))));
  showPage(0);
}

function showPage(page) {
  const first = page * PAGE, shown = table.rows.slice(first, first + PAGE), count = table.rows.length;
  table.page = page;
  byId("event-table").tBodies[0].replaceChildren(...shown.map((event) => {
    const cells = COLUMNS.map(([, , cell]) => element("td", {}, ...cell(event)));
    const onclick = ({ target }) => target.tagName !== "INPUT" && jump(event);
    return element("tr", { className: event === view.chosen ? "chosen" : "", onclick }, ...cells);
  }));
  byId("count").value = count ? `${first + 1} to ${first + shown.length} of ${count}` : "none";
  byId("earlier").disabled = !page;
  byId("later").disabled = first + PAGE >= count;
}

function choose(event) {
  view.chosen = event;
  if (!table.rows.includes(event)) {
    subsystemChoice.value = "";
    modeChoice.value = FILTERS.findIndex(([, keeps]) => keeps(event));
    filterEvents();
  }
  showPage(Math.floor(table.rows.indexOf(event) / PAGE));
  draw();
}

function jump(event) {
  const margin = Math.max(event.last - event.first, 100);
  showRows(event.first - margin, event.last + margin, event.log);
  choose(event);
  byId("timeline").scrollIntoView({ block: "nearest" });
}

function labelInput(event) {
  const input = element("input", { value: event.label ?? "", ariaLabel: "Label" });
  input.setAttribute("list", "mode-names");
  input.oninput = () => {
    event.label = input.value.trim();
    const count = allEvents.filter((each) => each.label).length;
    table.unsaved = count > 0;
    Object.assign(byId("download"), { disabled: !count, textContent: `Download labels (${count})` });
    draw();
  };
  return input;
}

// As in our other tables: an apostrophe keeps a spreadsheet from running the text.
function textCell(text) {
  const guarded = /^'*[=+\-@]|^[\s\x1c-\x1f\x85]|[\s\x1c-\x1f\x85]$/.test(text) ? `'${text}` : text;
  return `"${guarded.replaceAll('"', '""')}"`;
}

byId("download").onclick = () => {
  const rows = allEvents.filter((event) => event.label).map((event) =>
    [textCell(event.log.name), textCell(event.subsystem.name), event.start, event.end, textCell(event.label)].join(","));
  const file = new Blob([["log,subsystem,start,end,mode", ...rows, ""].join("\n")], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: "labels.csv" }).click();
  table.unsaved = false;
};
window.onbeforeunload = (leaving) => { if (table.unsaved) leaving.preventDefault(); };

byId("event-table").tHead.rows[0].append(...COLUMNS.map(([heading, key]) => {
  const onclick = () => {
    Object.assign(table, { way: table.key === key ? -table.way : 1, key });
    filterEvents();
  };
  return element("th", {}, element("button", { onclick, title: "Sort" }, heading));
}));
subsystemChoice.append(new Option("every subsystem", ""), ...data.subsystems.map((each, i) => new Option(each.name, i)));
subsystemChoice.hidden = data.subsystems.length < 2;
modeChoice.append(...FILTERS.map(([name], i) => new Option(name, i)));
subsystemChoice.onchange = modeChoice.onchange = filterEvents;
byId("mode-names").append(...[...looks.keys()].filter((name) => seenModes.has(name) || allEvents.some(rolls)).map((name) => new Option(name)));
byId("earlier").onclick = () => showPage(table.page - 1);
byId("later").onclick = () => showPage(table.page + 1);
for (const button of document.querySelectorAll("[data-show]")) {
  const subsystem = subsystemAt(button.dataset.subsystem);
  button.onclick = () => jump(allEvents
    .filter((event) => event.subsystem === subsystem && event.mode.name === button.dataset.show && !event.shared)
    .reduce((a, b) => (secondsOf(b) > secondsOf(a) ? b : a)));
}
for (const button of document.querySelectorAll("[data-log]")) {
  button.onclick = () => {
    showLog(data.logs[button.dataset.log]);
    byId("timeline").scrollIntoView();
  };
}
const faultRows = (log) => log.lanes.flatMap((lane) => lane.events.filter(isFault)).reduce((sum, event) => sum + event.last - event.first + 1, 0);
showLog(data.logs[data.logs.map(faultRows).reduce((worst, rows, i, all) => (rows > all[worst] ? i : worst), 0)]);
filterEvents();
