// A photo with its detections, which zooms by wheel or pinch and pans by dragging.
import { el, fill } from "./dom.js";
import { className, say } from "./words.js";

const COLOURS = ["#56b4e9", "#f082be", "#00c896", "#f0e442", "#e69f00", "#aaa0ff", "#ff785a", "#c8c8c8"];
const MOST_ZOOM = 30;

export function zoomablePicture(url, { width, height }, classes) {
  const marks = el("g");
  const node = el("svg", { class: "picture", role: "img" }, el("image", { href: url, width, height }), marks);
  const pointers = new Map();
  let [view, detections] = [{ x: 0, y: 0, zoom: 1 }, []];

  function draw() {
    view.x = Math.min(Math.max(view.x, 0), width - width / view.zoom);
    view.y = Math.min(Math.max(view.y, 0), height - height / view.zoom);
    node.setAttribute("viewBox", `${view.x} ${view.y} ${width / view.zoom} ${height / view.zoom}`);
    const pixel = 1 / (node.getScreenCTM()?.a || 1); // of the screen, in those of the photo
    fill(
      marks,
      detections.map((detection) => mark(detection, classes, pixel)),
    );
  }

  const inPhoto = (x, y) => new DOMPoint(x, y).matrixTransform(node.getScreenCTM().inverse());

  function zoom(factor, about = { x: view.x + width / view.zoom / 2, y: view.y + height / view.zoom / 2 }) {
    const next = Math.min(Math.max(view.zoom * factor, 1), MOST_ZOOM);
    const shrink = view.zoom / next;
    view = { x: about.x - (about.x - view.x) * shrink, y: about.y - (about.y - view.y) * shrink, zoom: next };
    draw();
  }

  node.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.25 : 0.8, inPhoto(event.clientX, event.clientY));
  });
  node.addEventListener("pointerdown", (event) => {
    node.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
  });
  node.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
  node.addEventListener("pointermove", (event) => {
    const before = pointers.get(event.pointerId);
    if (!before) return;
    pointers.set(event.pointerId, event);
    const other = [...pointers.values()].find((pointer) => pointer !== event);
    const apart = (pointer) => Math.hypot(pointer.clientX - other.clientX, pointer.clientY - other.clientY) || 1;
    if (other) return zoom(apart(event) / apart(before), inPhoto(other.clientX, other.clientY));
    const [from, to] = [before, event].map((pointer) => inPhoto(pointer.clientX, pointer.clientY));
    view = { ...view, x: view.x + from.x - to.x, y: view.y + from.y - to.y };
    draw();
  });
  new ResizeObserver(draw).observe(node);

  const control = (text, phrase, factor) =>
    el("button", { "aria-label": say(phrase), onclick: () => zoom(factor) }, text);
  return {
    node,
    controls: [control("+", "zoom in", 1.6), control("−", "zoom out", 1 / 1.6)],
    show(shown) {
      detections = shown;
      draw();
    },
  };
}

function mark({ label, score, box: [x0, y0, x1, y1], points, uncertain }, classes, pixel) {
  const index = classes.findIndex((objectClass) => objectClass.name === label);
  const colour = COLOURS[index % COLOURS.length];
  const y = classes[index].role === "part" ? y1 + 17 * pixel : Math.max(y0 - 6 * pixel, 15 * pixel);
  const text = el("text", { x: x0, y, fill: colour, "font-size": 15 * pixel, "stroke-width": 4 * pixel });
  return el(
    "g",
    { class: "detection" },
    el("rect", { x: x0, y: y0, width: x1 - x0, height: y1 - y0, stroke: colour }),
    points?.hinge && points.tip && el("path", { d: arrow(points.hinge, points.tip), stroke: colour }),
    Object.entries(points ?? {})
      .filter(([name]) => name !== "tip" || !points.hinge)
      .map(([name, [cx, cy]]) =>
        el("circle", { cx, cy, r: 5 * pixel, fill: name === "hinge" ? "#ff3c3c" : colour }, el("title", {}, name)),
      ),
    fill(text, `${className(label)}${uncertain ? "?" : ""} ${score.toFixed(2)}`),
  );
}

function arrow([x0, y0], [x1, y1]) {
  const [dx, dy] = [(x0 - x1) / 6, (y0 - y1) / 6];
  return `M${x0} ${y0}L${x1} ${y1}m${dx - dy / 2} ${dy + dx / 2}L${x1} ${y1}l${dx + dy / 2} ${dy - dx / 2}`;
}
