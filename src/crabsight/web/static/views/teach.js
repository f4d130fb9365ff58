// Classes, each with a wall of its crabs. The server teaches again after every change.
import { changed, remote } from "../api.js";
import { addFiles, fileList, lostNote, onlyMedia, photoPickers, takeDropped } from "../files.js";
import { inLanguage, tr } from "../i18n.js";
import { change, gradeOf, heading, history, isActive, jobAt, progressOf, start, stateOf } from "../jobs.js";
import { send, unsent, unshown } from "../outbox.js";
import { randomHex, state, update, updateView } from "../state.js";
import { h } from "../vdom.js";
import * as ui from "../widgets.js";

const MOST_CLASSES = 12;

export function teachView(id) {
  const classes = [
    { id: "normal0", name: tr("normal"), maturity: "normal" },
    { id: "precocious0", name: tr("precocious"), maturity: "precocious" },
  ];
  const job = jobAt("teachings", id, { name: tr("Precocity model"), classes });
  const past = history("teachings", tr("Taught models"), [tr("Result")], (own) => [gradeOf(own) ?? stateOf(own)]);
  if (job.isAbsent) return [ui.waiting(job), ui.link(tr("New model"), "#teach"), past];
  job.classes ??= [];

  const crabs = crabsOf(job);
  const addClass = () => change(job, { classes: [...job.classes, { id: randomHex(4), name: "", maturity: null }] });
  const leftOut = crabs.filter((crab) => !job.classes.some((own) => own.id === crab.class));
  return [
    heading({ ...job, name: !job.isDraft && job.name }, tr("Teach it your crabs"), tr("New model")),
    outcome(job),
    h(
      "div",
      { class: "classes" },
      job.classes.map((own, at) => classCard(job, own, at, crabs)),
    ),
    job.classes.length < MOST_CLASSES && ui.row(ui.button(tr("Add a class"), addClass)),
    leftOut.length > 0 && ui.card(h("h2", {}, tr("Left out")), wall(job, leftOut)),
    past,
    moveBar(job),
  ];
}

// Each in the class that it has been moved to.
function crabsOf(job) {
  if (job.isDraft) return [];
  const path = `${job.path}/crabs`;
  const moves = Object.assign({}, job.moves, ...unshown((own) => own.path === path).map((own) => own.body));
  const waiting = new Set(unsent((own) => own.path === path).flatMap((own) => Object.keys(own.body)));
  const crabs = remote(path, isActive(job) ? 700 : 2000).data ?? [];
  const classOf = (crab) => (crab.name in moves ? moves[crab.name] : crab.class);
  return crabs.map((crab) => ({ ...crab, class: classOf(crab), isUnsaved: waiting.has(crab.name) }));
}

function outcome(job) {
  const isSettled = job.state === "done" && !unshown((own) => own.job === job.path).length;
  function use() {
    changed();
    update({ model: job.id, drafts: { ...state.drafts, surveys: { ...state.drafts.surveys, model: job.id } } });
    location.hash = "survey";
  }
  const cautions = inLanguage(job.cautions) ?? [];
  return ui.card(
    job.figures
      ? ui.gradeBanner(job.grade, Math.round(job.figures.accuracy_percent))
      : h("p", {}, tr("Add photos of about ten crabs to each class, underside up, in the same place and light.")),
    job.figures ? cautions.map(ui.note) : cautions.map(ui.hint),
    progressOf(job, tr("Resume")),
    lostNote(job),
    job.figures && [
      h("details", {}, h("summary", {}, tr("How it was measured")), inLanguage(job.findings).map(ui.hint)),
      h(
        "div",
        { class: "row end" },
        ui.field(
          tr("Model's name"),
          ui.textInput("name", job.name, (name) => change(job, { name })),
        ),
        ui.mainButton(tr("Use this model"), use, { disabled: !isSettled || job.grade === "poor" }),
        ui.link(tr("Download the model"), `api/${job.path}/download/model.onnx`, { download: "model.onnx" }),
      ),
    ],
  );
}

function classCard(job, own, at, crabs) {
  const edit = (more) =>
    change(job, { classes: job.classes.map((other) => (other === own ? { ...own, ...more } : other)) });
  const take = (files) => addFiles(job, onlyMedia(files), `${own.id}/`) && start(job);
  const members = crabs.filter((crab) => crab.class === own.id);
  const figures = job.figures?.classes[own.name.trim()];
  const maturities = [
    ["normal", tr("normal")],
    ["precocious", tr("precocious")],
    ["", tr("neither")],
  ];

  function remove() {
    if (members.length && !confirm(tr("Remove the class “{name}”, and leave its crabs out?", own))) return;
    change(job, { classes: job.classes.filter((other) => other !== own) });
  }

  function ondrop(event) {
    const name = event.dataTransfer.getData("application/x-crab");
    return name ? move(job, name, own.id) : takeDropped(event, take);
  }

  return h(
    "section",
    { class: "card class", key: own.id, style: `border-top-color: ${ui.colourAt(at)}`, ondrop },
    ui.fields(
      ui.field(
        tr("Class"),
        ui.textInput("class", own.name, (name) => edit({ name })),
      ),
      ui.field(
        tr("Counted as"),
        ui.select("maturity", own.maturity ?? "", (value) => edit({ maturity: value || null }), maturities),
      ),
    ),
    ui.row(photoPickers(take), job.classes.length > 2 && ui.button(tr("Remove"), remove, { class: "plain" })),
    fileList(job, `${own.id}/`, () => start(job)),
    members.length > 0 && [
      ui.tiles([
        [tr("Crabs"), members.length],
        [tr("Right"), figures ? `${Math.round(figures.right_percent)}%` : "–"],
        [tr("Unsure"), figures ? `${Math.round(figures.unsure_percent)}%` : "–"],
      ]),
      wall(job, members),
    ],
  );
}

// Those that look mislabelled come first.
function wall(job, crabs) {
  const suspects = job.figures?.suspects ?? {};
  const tile = ({ name, crop, isUnsaved }) =>
    h(
      "button",
      {
        key: name,
        class: [name in suspects && "doubtful", isUnsaved && "unsaved"].filter(Boolean).join(" "),
        "aria-label": name.slice(name.indexOf("/") + 1),
        "aria-pressed": String(state.view.selected === name),
        draggable: "true",
        onclick: () => updateView({ selected: state.view.selected === name ? null : name }),
        ondragstart: (event) => event.dataTransfer.setData("application/x-crab", name),
      },
      h("img", { loading: "lazy", src: `api/${job.path}/download/${crop}`, alt: "", draggable: "false" }),
      name in suspects && h("span", {}, `${suspects[name]}?`),
    );
  const ordered = crabs.toSorted((first, second) => (second.name in suspects) - (first.name in suspects));
  return h("div", { class: "wall small" }, ordered.map(tile));
}

function move(job, name, to) {
  send(job.path, "PATCH", `${job.path}/crabs`, { [name]: to });
  updateView({ selected: null });
}

function moveBar(job) {
  const { selected } = state.view;
  if (!selected) return null;
  const choices = job.classes.map((own) => [own.name, () => move(job, selected, own.id)]);
  const leaveOut = () => move(job, selected, null);
  ui.onKeys({ ...ui.numberKeys(choices), Delete: leaveOut, Escape: () => updateView({ selected: null }) });
  return ui.choiceBar(tr("Move to"), choices, ui.button(tr("Leave out"), leaveOut));
}
