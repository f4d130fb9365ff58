// Labelling one photo. An object is { label, outline, points, group }, and a body shares its group with its tail.
import { ask } from "../api.js";
import { className, tr } from "../i18n.js";
import { change } from "../jobs.js";
import { send, unsent, unshown } from "../outbox.js";
import { randomHex, state, updateView } from "../state.js";
import { h } from "../vdom.js";
import { areaOf, contains, dot, mark, usualBox, viewer } from "../viewer.js";
import * as ui from "../widgets.js";

const TAIL_TOOL = "hinge to tip"; // any other tool is "point NAME"
const TAIL_COLOUR = "#fff";
const TAP_PATIENCE_MS = 4000;

function boxOf({ outline }) {
  const [xs, ys] = [0, 1].map((axis) => outline.map((point) => point[axis]));
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

const outlineOf = (box) => [box.slice(0, 2), box.slice(2)];
const cornersOf = ([x0, y0, x1, y1]) => [
  [x0, y0],
  [x1, y0],
  [x1, y1],
  [x0, y1],
];
const distance = (first, second) => Math.hypot(first[0] - second[0], first[1] - second[1]);
const mapPoints = (points, move) =>
  Object.fromEntries(Object.entries(points).map(([name, point]) => [name, move(point)]));

export function editor(job, photo, pager, keys, onAccepted) {
  if (!photo.labels.data || !photo.picture.data)
    return ui.card(ui.waiting(photo.labels.data ? photo.picture : photo.labels));
  const labels = new Labels(job, photo);
  const { tool, undo = [] } = state.view;
  const { objects, selected } = labels;
  const choices = job.classes.map((name) => [className(name), () => labels.setClass(name)]);
  const toggle = (name) => () => updateView({ tool: tool === name ? null : name });
  const toolButton = (text, name) => ui.button(text, toggle(name), { "aria-pressed": String(tool === name) });
  const named = (list, question) => () => {
    const name = prompt(question)?.trim().slice(0, 100);
    if (name && ![...job[list], job.tail].includes(name)) change(job, { [list]: [...job[list], name] });
  };

  function accept() {
    labels.save(objects, false);
    onAccepted();
  }

  const [remove, takeBack] = [() => labels.remove(), () => labels.undo()];
  const Escape = () => updateView({ selected: null, tool: null });
  const n = () => updateView({ selected: ((state.view.selected ?? -1) + 1) % objects.length });
  ui.onKeys({
    ...keys,
    ...ui.numberKeys(choices),
    Delete: remove,
    Backspace: remove,
    "Control+z": takeBack,
    Enter: accept,
    t: toggle(TAIL_TOOL),
    n,
    Escape,
  });
  const colourOf = ({ label }) => (label === job.tail ? TAIL_COLOUR : ui.colourAt(job.classes.indexOf(label)));
  const marks = [
    objects.map((own) =>
      mark({
        ...own,
        box: boxOf(own),
        colour: colourOf(own),
        text: own.label !== job.tail && className(own.label),
        kind: own === selected ? "selected" : "",
      }),
    ),
    selected && cornersOf(boxOf(selected)).map((corner) => dot(corner, "handle")),
  ];
  const isUnsaved = unsent((own) => own.path === photo.path).length > 0;
  const status = isUnsaved ? tr("not saved yet") : labels.unchecked ? tr("not accepted yet") : tr("accepted");
  const advice =
    tool === TAIL_TOOL
      ? tr("Drag from the hinge of a flap to its tip.")
      : tool
        ? tr("Tap where the point lies on a crab.")
        : tr("Tap a crab to add or select it. Drag the selected one, or its corners.");
  return h(
    "section",
    { class: "card editor", key: "editor" },
    h(
      "div",
      { class: "row apart" },
      pager,
      h("span", { id: "status", class: isUnsaved ? "unsaved" : "hint" }, `${photo.name} · ${status}`),
    ),
    viewer({
      key: photo.name,
      picture: photo.picture.data,
      marks,
      onTap: (...where) => labels.tap(...where),
      onDrag: (...where) => labels.drag(...where),
    }),
    h(
      "div",
      { class: "tools stack" },
      ui.choiceBar(
        "",
        choices,
        ui.button(tr("Add a class"), named("classes", tr("The new class's name")), { class: "plain" }),
      ),
      ui.row(
        toolButton(tr("Hinge to tip"), TAIL_TOOL),
        job.points.map((name) => toolButton(name, `point ${name}`)),
        ui.button(tr("Add a point"), named("points", tr("The new point's name")), { class: "plain" }),
      ),
      ui.row(
        ui.button(tr("Remove"), remove, { disabled: !selected }),
        ui.button(tr("Undo"), takeBack, { disabled: !undo.length }),
        ui.mainButton(tr("Accept and go on"), accept),
      ),
      ui.hint(advice),
      h(
        "p",
        { class: "hint keys" },
        tr("Keys: 1 to 9 class, N next crab, T tail, Delete remove, Ctrl+Z undo, Enter accept."),
      ),
    ),
  );
}

// The photo's labels as they stand now, with every edit.
class Labels {
  constructor(job, photo) {
    Object.assign(this, { job, photo });
  }

  get saved() {
    return unshown((own) => own.path === this.photo.path).at(-1)?.body ?? this.photo.labels.data;
  }

  get objects() {
    return state.view.dragged ?? this.saved.objects;
  }

  get unchecked() {
    return this.saved.unchecked;
  }

  get selected() {
    return this.objects[state.view.selected];
  }

  isBody = (own) => own.label !== this.job.tail;
  isPartOf = (body) => (own) => own !== body && this.isBody(body) && body.group != null && own.group === body.group;

  smallestAt(point, test = () => true, margin = 0) {
    const hits = this.saved.objects.filter((own) => test(own) && contains(boxOf(own), point, margin));
    return hits.sort((first, second) => areaOf(boxOf(first)) - areaOf(boxOf(second)))[0];
  }

  save(objects, unchecked = this.unchecked) {
    send(this.job.path, "POST", this.photo.path, { objects, unchecked }, { replaces: true });
  }

  edit(objects, selected = state.view.selected) {
    const undo = [...(state.view.undo ?? []), this.saved.objects];
    this.save(objects);
    updateView({ undo, selected, dragged: null });
  }

  undo() {
    const undo = state.view.undo ?? [];
    if (undo.length) this.save(undo.at(-1));
    updateView({ undo: undo.slice(0, -1), selected: null });
  }

  remove() {
    const { selected } = this;
    if (selected)
      this.edit(
        this.objects.filter((own) => own !== selected && !this.isPartOf(selected)(own)),
        null,
      );
  }

  // A crab that lies shell up shows no tail.
  setClass(label) {
    const body = this.objects.find(
      (own) => this.selected && this.isBody(own) && (own === this.selected || this.isPartOf(own)(this.selected)),
    );
    if (!body) return;
    const kept = this.objects.filter((own) => label !== "back" || !this.isPartOf(body)(own));
    this.edit(
      kept.map((own) => (own === body ? { ...own, label } : own)),
      kept.indexOf(body),
    );
  }

  async tap(point, reach) {
    const { objects, selected, job, photo } = this;
    const [body, { tool }] = [this.smallestAt(point, this.isBody), state.view];
    if (tool?.startsWith("point ")) {
      const owner = selected && this.isBody(selected) ? selected : body;
      const placed = owner && {
        ...owner,
        group: owner.group ?? randomHex(4),
        points: { ...owner.points, [tool.slice(6)]: point },
      };
      return placed && this.edit(objects.map((own) => (own === owner ? placed : own)));
    }
    // A tail is reached through its body.
    const isEntered = body && (selected === body || (selected && this.isPartOf(body)(selected)));
    const hit = body && !isEntered ? body : this.smallestAt(point);
    if (hit || (selected && contains(boxOf(selected), point, reach)))
      return updateView({ selected: hit ? objects.indexOf(hit) : null });
    const known = objects.filter(this.isBody).map(boxOf);
    const read = await ask(`${job.path}/tap`, "POST", { name: photo.name, point, known }, TAP_PATIENCE_MS).catch(
      () => [],
    );
    if (state.view.photo !== photo.name || this.smallestAt(point, this.isBody)) return;
    const [group, guess] = [randomHex(4), { label: job.classes[0], box: usualBox(known, point, photo.picture.data) }];
    const added = (read.length ? read : [guess]).map(({ label, box, points = {} }) => ({
      label,
      outline: outlineOf(box),
      points,
      group,
    }));
    this.edit([...this.objects, ...added], this.objects.length);
  }

  drag(from, reach) {
    const reshape = state.view.tool === TAIL_TOOL ? this.newTail(from, reach) : this.selected && this.grip(from, reach);
    const { width, height } = this.photo.picture.data;
    const inside = ([x, y]) => [Math.min(Math.max(x, 0), width), Math.min(Math.max(y, 0), height)];
    const isSound = (objects) => objects.every((own) => areaOf(boxOf(own)) > 4);
    return (
      reshape && {
        move: (to) => updateView({ dragged: reshape(inside(to)) }),
        end: (to) =>
          to && isSound(reshape(inside(to))) ? this.edit(reshape(inside(to))) : updateView({ dragged: null }),
      }
    );
  }

  // From where a drag ends to the objects that it leaves, by what of the selected one it began on.
  grip(from, reach) {
    const { objects, selected } = this;
    const [box, family] = [boxOf(selected), [selected, ...objects.filter(this.isPartOf(selected))]];
    const changing = (chosen, edit) => objects.map((own) => (chosen.includes(own) ? { ...own, ...edit(own) } : own));
    for (const own of family) {
      const name = Object.keys(own.points).find((key) => distance(own.points[key], from) < reach);
      if (name) return (to) => changing([own], () => ({ points: { ...own.points, [name]: to } }));
    }
    const corners = cornersOf(box);
    const at = corners.findIndex((corner) => distance(corner, from) < reach);
    if (at >= 0) {
      const [held, fixed] = [corners[at], corners[(at + 2) % 4]];
      const stretch = (to) => (point) =>
        point.map(
          (value, axis) =>
            fixed[axis] + ((value - fixed[axis]) * (to[axis] - fixed[axis])) / (held[axis] - fixed[axis]),
        );
      return (to) => changing([selected], ({ outline }) => ({ outline: outline.map(stretch(to)) }));
    }
    const shift = (to) => (point) => point.map((value, axis) => value + to[axis] - from[axis]);
    const moved = (to) =>
      changing(family, ({ outline, points }) => ({
        outline: outline.map(shift(to)),
        points: mapPoints(points, shift(to)),
      }));
    return contains(box, from) && moved;
  }

  // A tail that holds the whole drag keeps its outline. A new one gets that of a usual flap, whose corners can be dragged.
  newTail(hinge, reach) {
    const { objects } = this;
    return (tip) => {
      const middle = hinge.map((value, axis) => (value + tip[axis]) / 2);
      const body = this.smallestAt(middle, this.isBody, reach);
      const old = body ? objects.find(this.isPartOf(body)) : this.smallestAt(middle);
      const across = [0.45 * (tip[1] - hinge[1]), -0.45 * (tip[0] - hinge[0])];
      const flap = [
        hinge,
        tip,
        ...[1, -1].map((side) => hinge.map((value, axis) => 0.7 * value + 0.3 * tip[axis] + side * across[axis])),
      ];
      const fits = old && [hinge, tip].every((point) => contains(boxOf(old), point, reach));
      const group = body?.group ?? `crab at ${hinge}`;
      const tail = {
        label: this.job.tail,
        outline: fits ? old.outline : outlineOf(boxOf({ outline: flap })),
        points: { hinge, tip },
        group,
      };
      const others = objects.map((own) => (own === body ? { ...own, group } : own === old ? tail : own));
      return old ? others : [...others, tail];
    };
  }
}
