import { api, chooseModel } from "./api.js";
import { button, dropZone, el, field, figures, fill, table } from "./dom.js";
import { createAndUpload, jobPanel, when } from "./jobs.js";
import { className, language, problemInWords, say } from "./words.js";

export async function trainView(id, about) {
  const missing =
    !about.can_train &&
    el("p", { class: "note" }, say("install training"), " ", el("code", {}, 'pip install ".[train]"'));
  const history = el("section", { id: "history" });
  const listPast = async () => fill(history, pastTrainings(await api("trainings")));
  await listPast();
  if (!id) return [missing, newTraining(), history];
  const panel = jobPanel("trainings", id, (job, start) =>
    job.state === "new" ? dataCheck(job, about.can_train && start) : learning(job),
  );
  panel.addEventListener("jobchange", listPast);
  return [el("a", { href: "#train" }, say("new training")), missing, panel, history];
}

function newTraining() {
  const name = el("input", { name: "name", maxlength: 200 });
  const minutes = el("input", {
    name: "minutes",
    type: "number",
    min: 0.1,
    max: 1440,
    step: "any",
    value: 30,
    required: true,
  });
  const uploading = el("div", { class: "stack" });

  async function take(files) {
    if (!files.length || !minutes.reportValidity()) return;
    const options = { name: name.value || files[0][0].split("/")[0].slice(0, 200), minutes: minutes.valueAsNumber };
    const id = await createAndUpload("trainings", options, files, uploading);
    if (id) location.hash = `train/${id}`;
  }

  const choices = { "choose a folder": { webkitdirectory: true }, "choose a zip": { accept: ".zip" } };
  return el(
    "section",
    {},
    el("div", { class: "fields" }, field("model name", name), field("minutes", minutes)),
    dropZone("drop labelled", choices, take),
    uploading,
  );
}

function dataCheck(job, start) {
  const node = el("div", { class: "stack" }, el("p", {}, say("checking")), el("progress"));
  const show = ({ check }) => {
    const usable = Object.keys(check.objects).length > 0;
    fill(
      node,
      figures([
        [say("photos"), check.images],
        ...Object.entries(check.objects).map(([name, count]) => [className(name), count]),
        [say("problems"), check.problem_count],
      ]),
      !usable && el("p", { class: "note" }, say("nothing usable")),
      el(
        "div",
        { class: "row" },
        usable && start && button("start training", start, "main"),
        usable && link(job, "check.html"),
      ),
      check.problems.length > 0 &&
        table(
          [say("file"), say("problem")],
          check.problems.map((problem) => [problem.file, problemInWords(problem)]),
        ),
    );
  };
  if (job.check) show(job);
  else
    api(`trainings/${job.id}/check`, "POST").then(show, (error) =>
      fill(node, el("p", { class: "note" }, error.message)),
    );
  return node;
}

function learning(job) {
  const history = job.progress?.history ?? [];
  const loss = (entry) => Object.values(entry.loss).reduce((sum, part) => sum + part);
  const charts =
    history.length > 0 &&
    el(
      "div",
      { class: "charts" },
      chart("loss", history, loss),
      chart("validation AP", history, (entry) => entry.validation.AP, 100),
    );
  if (job.state !== "done") return charts;
  const use = () => {
    chooseModel(job.id);
    location.hash = "inspect";
  };
  return [
    figures(["precision", "recall", "AP"].map((name) => [say(name), `${job.figures[name].toFixed(0)}%`])),
    el("p", { class: "faint" }, say("on validation")),
    charts,
    el(
      "div",
      { class: "row" },
      button("use this model", use, "main"),
      link(job, "report.html"),
      link(job, "model.onnx"),
    ),
  ];
}

function link(job, name) {
  return el(
    "a",
    { class: "button", href: `api/trainings/${job.id}/download/${name}`, target: "_blank" },
    say(`training ${name}`),
  );
}

function chart(phrase, history, valueOf, top = Math.max(...history.map(valueOf))) {
  const last = history.at(-1);
  const points = history.map((entry) => [40 + (270 * entry.step) / last.step, 130 - (120 * valueOf(entry)) / top]);
  const label = (x, y, text) => el("text", { x, y, "text-anchor": "end" }, text);
  const plot = el(
    "svg",
    { class: "chart", viewBox: "0 0 320 150" },
    el("path", { class: "axis", d: "M40 10V130H310" }),
    [
      label(34, 14, top.toLocaleString(language, { maximumSignificantDigits: 3 })),
      label(34, 134, "0"),
      label(310, 146, say("step", last)),
    ],
    el("polyline", { points: points.join(" ") }),
    points.map(([cx, cy]) => el("circle", { cx, cy, r: 3 })),
  );
  return el("figure", {}, el("figcaption", { class: "faint" }, `${say(phrase)}: ${valueOf(last).toFixed(2)}`), plot);
}

function pastTrainings(trainings) {
  const row = (job) => [
    el("a", { href: `#train/${job.id}` }, job.name),
    when(job),
    say(`state ${job.state}`),
    job.figures?.AP.toFixed(1),
  ];
  const header = ["model name", "date", "result", "AP"].map((phrase) => say(phrase));
  return trainings.length > 0 && [el("h2", {}, say("past trainings")), table(header, trainings.map(row))];
}
