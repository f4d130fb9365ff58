// The operator's screen.
import { ask, remote } from "../api.js";
import { className, dateAndTime, inLanguage, timeOfDay, tr } from "../i18n.js";
import { state, updateView } from "../state.js";
import { h } from "../vdom.js";
import { detectionMark, mark, still } from "../viewer.js";
import * as ui from "../widgets.js";

const [MINUTES, LATEST, FOUND] = [30, 8, 40];
const CALM = { running: "good", starting: "", stopped: "fair", absent: "" }; // any other state is a fault
const CAMERA_FAULTS = ["camera fault", "wrong frame size", "camera moved"];
const STATUS_COLOURS = { pick: "#0b7a75", sort: "#0b7a75", flip: "#56b4e9", unsure: "#e69f00" };

const statusTitle = (status) =>
  ({ pick: tr("Pick"), flip: tr("Flip"), sort: tr("Sort"), unsure: tr("Unsure") })[status];

export function lineView() {
  // A connection that hangs must turn the banner red, not leave it green.
  const entry = remote("line", 200, 3000);
  if (!entry.data && !entry.error) return h("progress");
  const line = entry.error ? { ...entry.data, state: "unreachable", scene: null } : entry.data;
  if (!line.counts) return [banner(line), ui.card(notes(line), controls(line))];
  const { until } = state.view;
  const search = until
    ? `line/trace?count=${FOUND}&until=${new Date(until) / 1000 + 60}`
    : `line/trace?count=${LATEST}`;
  const trace = line.trace && remote(search, 1000).data;
  return h(
    "div",
    { class: "operator" },
    h("div", { class: "top" }, banner(line), lamps(line)),
    h("div", { class: "live" }, picture(line, trace)),
    ui.card(counts(line), trend(line), notes(line), controls(line)),
    ui.card(results(line, trace)),
    ui.card(h("h2", {}, tr("Faults and events")), events(line, trace)),
  );
}

function banner(line) {
  const texts = {
    absent: tr("No line is being watched."),
    starting: tr("Starting…"),
    running: tr("Running"),
    stopped: tr("The line has been stopped."),
    "camera fault": tr("FAULT: no picture from the camera. Check its cable and power."),
    "wrong frame size": tr("FAULT: the camera's picture is not the size that was calibrated."),
    "camera moved": tr("FAULT: the camera has moved. Put it back, or calibrate again."),
    stalled: tr("FAULT: the line's program stopped answering at {time}. Start it again.", {
      time: dateAndTime(line.written * 1000),
    }),
    unreachable: tr("FAULT: this page has lost its connection."),
    plc: tr("FAULT: the PLC is not polling."),
    robot: tr("FAULT: no robot is connected."),
    encoder: tr("FAULT: the encoder is silent, or disagrees with the picture."),
    trace: tr("FAULT: the trace cannot be written. Check the disk."),
    broker: tr("FAULT: the MQTT broker cannot be reached."),
  };
  const faults = line.state === "running" ? line.down : line.state in CALM ? [] : [line.state];
  const words = (faults.length ? faults : [line.state]).map((name) => texts[name]).join(" ");
  return h(
    "p",
    { id: "state", role: "status", class: `banner ${faults.length ? "poor fault" : CALM[line.state]}` },
    words,
  );
}

function lamps(line) {
  const isLive = ["running", ...CAMERA_FAULTS].includes(line.state);
  const lamp = (title, isUsed, isDown) => {
    const [kind, words] =
      !isLive || !isUsed ? ["", isLive ? tr("off") : "–"] : isDown ? ["poor", tr("fault")] : ["good", tr("fine")];
    return h("span", { class: `lamp ${kind}` }, title, h("i", {}, words));
  };
  const peer = (title, name) => lamp(title, line.peers?.includes(name), line.down.includes(name));
  return ui.row(
    lamp(tr("Camera"), true, line.state !== "running"),
    peer(tr("PLC"), "plc"),
    line.peers?.includes("robot") && peer(tr("robot"), "robot"),
    peer(tr("Broker"), "broker"),
  );
}

function picture(line, trace) {
  const shown = trace?.results.find(({ id }) => id === state.view.shown) ?? state.view.result;
  if (state.view.shown) {
    const back = ui.mainButton(tr("Back to live"), () => updateView({ shown: null }));
    const where = shown.x_mm === null ? "" : `(${shown.x_mm}, ${shown.y_mm}) mm`;
    const caption = [
      `#${shown.id}`,
      dateAndTime(shown.time),
      statusTitle(shown.status),
      where,
      shown.reason && tr(shown.reason),
      delivery(shown),
    ];
    return [
      h("img", { src: `api/line/trace/${shown.id}.jpg?whole=true`, alt: "" }),
      h("div", { class: "row caption" }, back, caption.filter(Boolean).join(" · ")),
    ];
  }
  const { scene } = line;
  if (!scene) return h("p", {}, tr("No live picture"));
  const names = Object.keys(line.classes).sort();
  const marks = [
    scene.detections.map((own) => detectionMark(own, ui.colourAt(names.indexOf(own.label)))),
    scene.marks.map(({ status, box }) => mark({ box, colour: "#fff", text: statusTitle(status), kind: "result" })),
  ];
  return still({ ...scene, url: `data:image/jpeg;base64,${scene.jpeg}` }, marks);
}

function delivery({ delivery: text }) {
  if (!text) return "";
  return text.startsWith("delivered")
    ? tr("delivered")
    : text === "waiting"
      ? tr("waiting to be collected")
      : tr("not collected");
}

function counts(line) {
  const statuses = line.counts.sort ? ["sort", "unsure"] : ["pick", "flip", "unsure"];
  const classes = Object.entries(line.classes)
    .sort()
    .map(([name, count]) => `${className(name)} ${count}`);
  const speed = { rate: line.rate, latency: line.latency_ms?.toFixed(0) ?? "–", dropped: line.dropped };
  return [
    ui.tiles([
      ...statuses.map((status) => [statusTitle(status), line.counts[status] ?? 0]),
      [tr("Not collected"), line.lost],
    ]),
    ui.hint([...classes, tr("{rate} frames a second, {latency} ms each, {dropped} dropped", speed)].join(" · ")),
  ];
}

// Results a minute, up to the line's last word.
function trend({ by_minute: byMinute = {}, written }) {
  const minutes = Array.from(
    { length: MINUTES },
    (_, at) => byMinute[Math.floor(written / 60) - MINUTES + 1 + at] ?? {},
  );
  const most = Math.max(1, ...minutes.map((own) => Object.values(own).reduce((sum, count) => sum + count, 0)));
  function bar(own, at) {
    let top = most;
    return Object.entries(STATUS_COLOURS).map(([status, fill]) => {
      const height = own[status] ?? 0;
      return height > 0 && h("rect", { x: at + 0.1, width: 0.8, y: (top -= height), height, fill });
    });
  }
  return h(
    "figure",
    { class: "trend" },
    h("svg", { viewBox: `0 0 ${MINUTES} ${most}`, preserveAspectRatio: "none" }, minutes.map(bar)),
    h(
      "figcaption",
      { class: "hint" },
      tr("The last {minutes} minutes: at most {most} crabs a minute.", { minutes: MINUTES, most }),
    ),
  );
}

function results(line, trace) {
  if (!line.trace) return ui.hint(tr("This line keeps no trace."));
  const onchange = (event) => updateView({ until: event.target.value });
  const tile = (own) =>
    h(
      "button",
      {
        key: own.id,
        disabled: !own.has_picture,
        "aria-pressed": String(own.id === state.view.shown),
        onclick: () => updateView({ shown: own.id, result: own }),
      },
      own.has_picture
        ? h("img", { loading: "lazy", src: `api/line/trace/${own.id}.jpg?${Date.parse(own.time)}`, alt: "" })
        : h("div"),
      h(
        "span",
        { style: `border-color: ${STATUS_COLOURS[own.status]}` },
        statusTitle(own.status),
        h("br"),
        h("i", {}, timeOfDay(own.time)),
      ),
    );
  return [
    h(
      "div",
      { class: "row apart" },
      h("h2", {}, state.view.until ? tr("Results up to then") : tr("Latest results")),
      ui.row(
        h("input", {
          name: "until",
          type: "datetime-local",
          value: state.view.until,
          "aria-label": tr("Search by time"),
          onchange,
        }),
        state.view.until && ui.button(tr("Now"), () => updateView({ until: null, shown: null })),
      ),
    ),
    h("div", { class: "wall strip" }, trace?.results.map(tile)),
  ];
}

function events(line, trace) {
  const stall = line.state === "stalled" &&
    !state.view.until && { time: line.written, is_fault: true, text: { en: tr("The line has stalled.") } };
  const listed = [stall, ...(trace?.events ?? line.events?.toReversed() ?? [])].filter(Boolean);
  const item = (own) =>
    h(
      "li",
      { class: Boolean(own.is_fault) && "fault" },
      h("time", {}, dateAndTime(own.time * 1000)),
      inLanguage(own.text),
    );
  return listed.length ? h("ul", { class: "events" }, listed.map(item)) : ui.hint(tr("None."));
}

function notes(line) {
  const sizes = {
    smaller: tr("Crabs appear smaller than any that the model trained on."),
    larger: tr("Crabs appear larger than any that the model trained on."),
  };
  return [
    line.demo
      ? ui.note(tr("This is a drawn belt with a simulated PLC."))
      : line.bundled && ui.note(tr("These results come from a shipped model, which learnt from green crabs only.")),
    ui.note(sizes[line.odd_size]),
    line.state === "absent" &&
      h(
        "p",
        {},
        tr("To watch a line here, start it with:"),
        " ",
        h("code", {}, `crabsight line … --monitor "${line.monitor}"`),
      ),
  ];
}

function controls(line) {
  const isOver = ["stopped", "stalled"].includes(line.state);
  return ui.row(
    line.demo && ui.button(isOver ? tr("Clear") : tr("Stop the drawn belt"), () => ask("line/demo", "DELETE")),
    !line.demo && isOver && ui.button(tr("Clear"), () => ask("line", "DELETE")),
    line.state === "absent" && ui.mainButton(tr("Try a drawn belt"), () => ask("line/demo", "POST")),
  );
}
