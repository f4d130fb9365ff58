import { api, poll } from "./api.js";
import { button, el, figures, fill } from "./dom.js";
import { className, say } from "./words.js";

const CALM = { running: "good", starting: "", stopped: "doubt", absent: "" }; // any other state is a fault

// A connection that hangs must turn the banner red, not leave it green.
const promptly = (path) => api(path, "GET", undefined, AbortSignal.timeout(3000));

export function lineView() {
  const [banner, notes, numbers] = [
    el("p", { id: "state", role: "status" }),
    el("div", { class: "stack" }),
    el("div", { class: "stack" }),
  ];
  const picture = el("img", { class: "live", alt: say("live picture"), hidden: true });
  const start = button("try the demo", () => api("line/demo", "POST"), "main");
  const stop = button("stop the demo", () => api("line/demo", "DELETE"));
  start.hidden = stop.hidden = true;
  let said;

  async function refresh() {
    const line = await promptly("line").catch(() => ({ state: "unreachable" }));
    const state = line.demo && !["running", "stalled"].includes(line.state) ? "starting" : line.state;
    const down = state === "running" ? line.down : [];
    const faults = state in CALM ? down.map((peer) => `${peer} down`) : [state];
    banner.className = `banner ${faults.length ? "bad fault" : CALM[state]}`;
    const words = (faults.length ? faults : [state]).map((phrase) => say(`line ${phrase}`)).join(" ");
    if (banner.textContent !== words) fill(banner, words);
    start.hidden = line.demo || !["absent", "stopped"].includes(state);
    stop.hidden = !line.demo;
    // Only when they change, so that the command in them can be selected and copied.
    if (said !== (said = JSON.stringify([state, line.demo, line.odd_size]))) fill(notes, cautions(line, state));
    fill(numbers, line.counts && tiles(line));
    picture.classList.toggle("stale", state !== "running");
    const frame = state === "running" && (await promptly("line/frame.jpg").catch(() => null));
    if (!frame) return;
    URL.revokeObjectURL(picture.src);
    Object.assign(picture, { src: URL.createObjectURL(frame), hidden: false });
  }

  poll(banner, 200, refresh);
  return [banner, el("section", {}, picture, numbers, notes, el("div", { class: "row" }, start, stop))];
}

function cautions(line, state) {
  const shown = [line.demo && "drawn belt", line.bundled && "green crabs", line.odd_size && `crabs ${line.odd_size}`];
  const command = el("code", {}, `crabsight line … --monitor "${line.monitor}"`);
  return [
    shown.filter(Boolean).map((phrase) => el("p", { class: "note" }, say(phrase))),
    state === "absent" && el("p", {}, say("how to watch"), " ", command),
  ];
}

function tiles(line) {
  const statuses = line.counts.sort ? ["sort", "unsure"] : ["pick", "flip", "unsure"];
  const speed = [
    ["rate", line.rate],
    ["latency", line.latency_ms?.toFixed(1) ?? "–"],
    ["dropped", line.dropped],
    ["lost", line.lost],
  ];
  const counts = statuses.map((status) => [say(status), line.counts[status] ?? 0]);
  const classes = Object.entries(line.classes)
    .sort()
    .map(([name, count]) => [className(name), count]);
  return [figures([...counts, ...classes]), figures(speed.map(([phrase, value]) => [say(phrase), value]))];
}
