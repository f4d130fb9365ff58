// Checking labelled photos, and training the fast model on them.
import { ask, changed, remote } from "../api.js";
import { addFiles, dropZone, fileList, fileNames, lostFiles, lostNote, picker, withoutSystemFiles } from "../files.js";
import { className, inLanguage, tr } from "../i18n.js";
import { change, create, gradeOf, heading, history, jobAt, progressOf, start, stateOf } from "../jobs.js";
import { unshown } from "../outbox.js";
import { state, update, updateView } from "../state.js";
import { h } from "../vdom.js";
import { detectionMark, still } from "../viewer.js";
import * as ui from "../widgets.js";
import { installCard } from "./install.js";

export function trainView(id) {
  const job = jobAt("trainings", id, { name: "", minutes: 30 });
  const past = history("trainings", tr("Trained models"), [tr("Result")], (own) => [gradeOf(own) ?? stateOf(own)]);
  if (job.isAbsent) return [ui.waiting(job), ui.link(tr("New training"), "#train"), past];
  const canTrain = remote("about").data?.can_train;
  return [
    heading(job, tr("Train a fast model"), tr("New training")),
    canTrain === false && installCard(),
    job.state === "new" ? [form(job), dataCheck(job, canTrain)] : learning(job),
    past,
  ];
}

const nameField = (job) =>
  ui.field(
    tr("Model's name"),
    ui.textInput("name", job.name, (name) => change(job, { name })),
  );

function form(job) {
  function take(files) {
    if (job.isDraft && files.length) job.options.name ||= files[0][0].split("/")[0].slice(0, 100);
    addFiles(job, withoutSystemFiles(files));
  }
  const pickers = [
    picker(tr("Choose a folder"), take, { webkitdirectory: true }),
    picker(tr("Choose a zip"), take, { accept: ".zip" }),
  ];
  const minutes = ui.numberInput("minutes", job.minutes ?? 30, (value) => change(job, { minutes: value }), {
    min: 0.1,
    max: 1440,
    required: true,
  });
  return ui.card(
    job.isDraft &&
      h("p", {}, tr("A line needs a fast model. Label photos under Label, or bring labels from another tool.")),
    dropZone(tr("Drop a folder of photos with their labels here"), take, pickers),
    fileList(job),
    lostNote(job),
    ui.fields(nameField(job), ui.field(tr("Minutes, at most"), minutes)),
  );
}

function dataCheck(job, canTrain) {
  const isSettled = !unshown((own) => own.job === job.path && own.method !== "PATCH").length;
  if (job.isDraft || !isSettled || !fileNames(job).length || lostFiles(job).length) return null;
  const { check } = job;
  if (check?.obstacle === undefined) {
    const retry = ui.mainButton(tr("Try again"), () => updateView({ failure: null, isChecking: false }));
    if (state.view.failure) return ui.card(ui.note(state.view.failure), ui.row(retry));
    if (!state.view.isChecking) {
      state.view.isChecking = true;
      ask(`${job.path}/check`, "POST")
        .then(changed, (error) => updateView({ failure: error.message }))
        .finally(() => setTimeout(() => updateView({ isChecking: false }), 2000));
    }
    return ui.card(h("p", {}, tr("Checking the photos and labels…")), h("progress"));
  }

  function begin() {
    change(job, { language: state.language });
    start(job);
  }

  const objects = Object.entries(check.objects).map(([name, count]) => [className(name), count]);
  const counts = { shown: check.problems.length, count: check.problem_count };
  const problems = check.problems.map((problem) => [
    problem.file,
    h("span", { class: "prose" }, inLanguage(problem.messages)),
  ]);
  return ui.card(
    ui.tiles([[tr("Photos"), check.images], ...objects, [tr("Problems"), check.problem_count]]),
    ui.note(inLanguage(check.obstacle)),
    ui.row(
      !check.obstacle && canTrain && ui.mainButton(tr("Start training"), begin),
      objects.length > 0 && download(job, "check.html", tr("See the labels drawn")),
    ),
    counts.count > counts.shown && ui.hint(tr("The first {shown} of {count}.", counts)),
    problems.length > 0 && ui.table([tr("File"), tr("Problem")], problems),
  );
}

const download = (job, name, text) =>
  ui.link(text, `api/${job.path}/download/${name}?language=${state.language}`, { target: "_blank" });

function learning(job) {
  const { history: past = [], preview } = job.progress ?? {};
  const names = [...new Set(preview?.detections.map(({ label }) => label))].sort();
  const marks = preview?.detections.map((own) => detectionMark(own, ui.colourAt(names.indexOf(own.label))));
  const loss = (entry) => Object.values(entry.loss).reduce((sum, part) => sum + part);
  return [
    ui.card(progressOf(job, tr("Resume")), job.state === "done" && outcome(job)),
    past.length > 0 &&
      h(
        "div",
        { class: "split" },
        preview &&
          ui.card(
            still({ ...preview, url: `api/${job.path}/download/preview.jpg` }, marks),
            ui.hint(tr("What it finds so far, in a photo that it does not train on.")),
          ),
        ui.card(
          chart(tr("Validation AP"), past, (entry) => entry.validation.AP, 100),
          chart(tr("Training loss"), past, loss),
        ),
      ),
  ];
}

function outcome(job) {
  const { precision, recall, AP } = job.figures;
  function use() {
    changed();
    update({ model: job.id });
    location.hash = "home";
  }
  const longer = () => create("trainings", { name: job.name, minutes: job.minutes, training: job.id });
  return [
    ui.gradeBanner(job.grade, Math.round(Math.min(precision, recall))),
    ui.tiles(
      [
        [tr("Precision"), precision],
        [tr("Recall"), recall],
        ["AP", AP],
      ].map(([name, value]) => [name, `${value.toFixed(0)}%`]),
    ),
    h(
      "div",
      { class: "row end" },
      nameField(job),
      ui.mainButton(tr("Use this model"), use, { disabled: job.grade === "poor" }),
      ui.button(tr("Train longer"), longer),
      download(job, "report.html", tr("Full report")),
      download(job, "model.onnx", tr("Download the model")),
    ),
  ];
}

function chart(title, past, valueOf, top = Math.max(...past.map(valueOf))) {
  const last = past.at(-1);
  const points = past.map((entry) => [40 + (270 * entry.step) / last.step, 130 - (120 * valueOf(entry)) / top]);
  const label = (x, y, text) => h("text", { x, y, "text-anchor": "end" }, text);
  const plot = h(
    "svg",
    { class: "chart", viewBox: "0 0 320 150" },
    h("path", { class: "axis", d: "M40 10V130H310" }),
    [label(34, 14, Number(top.toPrecision(3))), label(34, 134, "0"), label(310, 146, tr("step {step}", last))],
    h("polyline", { points: points.join(" ") }),
    points.map(([cx, cy]) => h("circle", { cx, cy, r: 3 })),
  );
  return h("figure", {}, h("figcaption", { class: "hint" }, `${title} ${valueOf(last).toFixed(2)}`), plot);
}
