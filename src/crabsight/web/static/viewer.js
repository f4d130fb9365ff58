// A photo with marks on it, which zooms by wheel or pinch and pans by dragging. Points are in the photo's pixels.
// Panning only moves one layer, and draws nothing again, so it stays smooth under any number of marks.
import { className, tr } from "./i18n.js";
import { h } from "./vdom.js";
import { button } from "./widgets.js";

const [MOST_ZOOM, TAP_PIXELS, REACH_PIXELS] = [12, 6, 14]; // the last two on the screen
const stages = new WeakMap();

// `onTap(point, reach)`, and `onDrag(point, reach)`, which returns { move, end } to take the drag from panning.
export function viewer({ key, picture, marks, onTap, onDrag, focus }) {
  const ref = (node) => {
    if (!stages.has(node)) stages.set(node, new Stage(node, focus));
    Object.assign(stages.get(node), { picture, onTap, onDrag });
  };
  const zoom = (text, label, factor) =>
    button(text, (event) => stages.get(event.target.closest(".viewer").firstChild).zoomBy(factor), {
      "aria-label": label,
    });
  const layer = h("div", {}, h("img", { src: picture.url, alt: "", draggable: "false" }), overlay(picture, marks));
  return h(
    "div",
    { class: "viewer", key },
    h("div", { class: "stage", ref }, layer),
    h("div", { class: "zoom" }, zoom("+", tr("Zoom in"), 1.6), zoom("−", tr("Zoom out"), 1 / 1.6)),
  );
}

const overlay = ({ width, height }, marks) => h("svg", { viewBox: `0 0 ${width} ${height}` }, marks);

// One that only shows.
export function still(picture, marks) {
  const { url, width, height } = picture;
  const properties = { class: "still", viewBox: `0 0 ${width} ${height}`, style: `--pixel: ${width / 700}px` };
  return h("svg", properties, h("image", { href: url, width, height }), h("svg", { width, height }, marks));
}

class Stage {
  zoom = 1;
  middle = [0.5, 0.5]; // of the view, in shares of the photo
  pointers = new Map();

  // `focus` is a box to begin at.
  constructor(node, focus) {
    this.node = node;
    new ResizeObserver(() => {
      if (focus) this.frame(focus);
      focus = null;
      this.place();
    }).observe(node);
    node.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(event.deltaY < 0 ? 1.25 : 0.8, this.inPhoto(event));
    };
    // Or the click that follows a tap would press whatever that tap has brought under the finger.
    node.addEventListener("touchend", (event) => event.cancelable && event.preventDefault());
    node.onpointerdown = (event) => this.press(event);
    node.onpointermove = (event) => this.move(event);
    node.onpointerup = node.onpointercancel = (event) => this.release(event);
  }

  get size() {
    return [this.picture.width, this.picture.height];
  }

  // Screen pixels for each of the photo's.
  get scale() {
    return this.zoom * Math.min(this.room[0] / this.size[0], this.room[1] / this.size[1]);
  }

  frame([x0, y0, x1, y1]) {
    this.zoom = Math.min(Math.max(Math.min(...this.size) / (x1 - x0) / 4, 1), MOST_ZOOM);
    this.middle = [(x0 + x1) / 2 / this.size[0], (y0 + y1) / 2 / this.size[1]];
  }

  place(room = [this.node.clientWidth, this.node.clientHeight]) {
    this.room = room;
    const [sides, { style }] = [this.size.map((side) => side * this.scale), this.node.firstChild];
    const margins = sides.map((side, axis) => Math.min(0.5, room[axis] / side / 2));
    this.middle = this.middle.map((share, axis) => Math.min(Math.max(share, margins[axis]), 1 - margins[axis]));
    const [left, top] = sides.map((side, axis) => room[axis] / 2 - this.middle[axis] * side);
    Object.assign(style, { width: `${sides[0]}px`, height: `${sides[1]}px`, translate: `${left}px ${top}px` });
    style.setProperty("--pixel", `${1 / this.scale}px`);
  }

  inPhoto({ clientX, clientY }) {
    const { left, top } = this.node.firstChild.getBoundingClientRect();
    return [clientX - left, clientY - top].map((offset) => offset / this.scale);
  }

  zoomBy(factor, about) {
    const zoom = Math.min(Math.max(this.zoom * factor, 1), MOST_ZOOM);
    const fixed = about?.map((value, axis) => value / this.size[axis]) ?? this.middle;
    this.middle = fixed.map((share, axis) => share + ((this.middle[axis] - share) * this.zoom) / zoom);
    this.zoom = zoom;
    this.place();
  }

  press(event) {
    if (event.button) return;
    document.activeElement.blur(); // so that keys act on the photo
    this.node.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, event);
    this.drag?.end(null);
    [this.first, this.drag] = [this.pointers.size === 1 ? event : null, null];
  }

  move(event) {
    const before = this.pointers.get(event.pointerId);
    const apart = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
    if (!before || (this.first && apart(event, this.first) < TAP_PIXELS)) return;
    if (this.first) this.drag = this.onDrag?.(this.inPhoto(this.first), REACH_PIXELS / this.scale);
    this.first = null;
    const other = [...this.pointers.set(event.pointerId, event).values()].find((pointer) => pointer !== event);
    if (other) return this.zoomBy(apart(event, other) / apart(before, other), this.inPhoto(other));
    if (this.drag) return this.drag.move(this.inPhoto(event));
    const steps = [event.clientX - before.clientX, event.clientY - before.clientY];
    this.middle = this.middle.map((share, axis) => share - steps[axis] / this.scale / this.size[axis]);
    this.place(this.room);
  }

  release(event) {
    if (!this.pointers.delete(event.pointerId)) return;
    const point = event.type === "pointerup" ? this.inPhoto(event) : null;
    if (this.first && point && contains([0, 0, ...this.size], point)) this.onTap?.(point, REACH_PIXELS / this.scale);
    this.drag?.end(point);
    this.first = this.drag = null;
  }
}

export const contains = ([x0, y0, x1, y1], [x, y], margin = 0) =>
  x > x0 - margin && x < x1 + margin && y > y0 - margin && y < y1 + margin;

export const areaOf = ([x0, y0, x1, y1]) => (x1 - x0) * (y1 - y0);

// A box about `point`, as large as the usual one of `boxes`.
export function usualBox(boxes, [x, y], { width, height }) {
  const sizes = boxes.map((box) => Math.sqrt(areaOf(box))).sort((first, second) => first - second);
  const half = (sizes[sizes.length >> 1] ?? Math.max(width, height) / 6) / 2;
  return [Math.max(x - half, 0), Math.max(y - half, 0), Math.min(x + half, width), Math.min(y + half, height)];
}

export const dot = ([x, y], kind) => h("path", { class: `dot ${kind}`, d: `M${x} ${y}h0` });

export function mark({ box: [x0, y0, x1, y1], outline, points = {}, text, colour, kind = "" }) {
  const { hinge, tip, ...others } = points;
  return h(
    "g",
    { class: `mark ${kind}`, style: `color: ${colour}` },
    outline?.length > 2
      ? h("polygon", { points: outline.join(" ") })
      : h("rect", { x: x0, y: y0, width: x1 - x0, height: y1 - y0 }),
    hinge && tip && [h("path", { d: arrow(hinge, tip) }), dot(hinge, "hinge")],
    Object.entries(others).map(([name, [x, y]]) => [dot([x, y], ""), h("text", { x, y, dx: "0.6em" }, name)]),
    text && h("text", { x: x0, y: y0, dy: "-0.4em" }, text),
  );
}

// Of a model's detections. A part's arrow says enough, so only bodies are named.
export const detectionMark = ({ label, box, points, uncertain }, colour) =>
  mark({ box, points, colour, text: !points?.hinge && className(label) + (uncertain ? "?" : "") });

function arrow([x0, y0], [x1, y1]) {
  const [dx, dy] = [(x0 - x1) / 6, (y0 - y1) / 6];
  return `M${x0} ${y0}L${x1} ${y1}m${dx - dy / 2} ${dy + dx / 2}L${x1} ${y1}l${dx + dy / 2} ${dy - dx / 2}`;
}
