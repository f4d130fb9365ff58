// Starting a survey, and its result. review.js has the ways to correct it.
import { query, remote } from "../api.js";
import { addFiles, arriving, dropZone, fileList, fileNames, lostNote, onlyMedia, photoPickers } from "../files.js";
import { className, inLanguage, tr } from "../i18n.js";
import { change, create, heading, history, isActive, jobAt, progressOf, start, stateOf } from "../jobs.js";
import { unshown } from "../outbox.js";
import { state, update, updateView } from "../state.js";
import { h } from "../vdom.js";
import * as ui from "../widgets.js";
import { review } from "./review.js";

export function surveyView(id) {
  const job = jobAt("surveys", id, { name: "", model: null, mode: null, limit: null, mm_per_pixel: null });
  if (job.isAbsent) return [ui.waiting(job), ui.link(tr("New survey"), "#survey"), pastSurveys()];
  if (job.isDraft) job.model = job.options.model = ui.offeredModel(job.model ?? state.model);
  const body =
    job.state === "done" ? results(job) : isActive(job) ? ui.card(progressOf(job), fileList(job)) : form(job);
  return [heading(job, tr("Survey a batch"), tr("New survey")), body, pastSurveys()];
}

function form(job) {
  const take = (files) => addFiles(job, onlyMedia(files));
  const hasFiles = fileNames(job).length + arriving(job).length > 0;
  function choose(model) {
    update({ model });
    change(job, { model });
  }
  return ui.card(
    progressOf(job),
    dropZone(tr("Drop a batch of photos, or a video, here"), take, photoPickers(take)),
    fileList(job),
    lostNote(job),
    ui.fields(
      ui.modelField(job.model, choose),
      options(job, (mode) => change(job, { mode })),
    ),
    ui.shippedNote(job.model),
    job.state === "new" && ui.row(ui.mainButton(tr("Start"), () => start(job), { disabled: !hasFiles })),
  );
}

function options(job, takeMode, mode = job.mode) {
  const modes = [
    ["samples", tr("Separate samples")],
    ["tank", tr("One tank")],
    ["belt", tr("A belt")],
  ];
  const number = (name, range) => ui.numberInput(name, job[name], (value) => change(job, { [name]: value }), range);
  const automatic = job.state === "done" ? [] : [["", tr("Work it out")]];
  return [
    ui.field(
      tr("Batch"),
      ui.textInput("name", job.name, (name) => change(job, { name })),
    ),
    ui.field(tr("Precocious limit, %"), number("limit", { min: 0, max: 100 })),
    ui.field(
      tr("What they show"),
      ui.select("mode", mode ?? "", (value) => takeMode(value || null), [...automatic, ...modes]),
    ),
    ui.field(tr("Millimetres a pixel"), number("mm_per_pixel", { min: 0.0001, max: 999 })),
  ];
}

function results(job) {
  const entry = remote(`${job.path}/result`, 4000);
  if (!entry.data) return ui.waiting(entry);
  const [survey, isChanging] = [entry.data, unshown((own) => own.job === job.path).length > 0];
  const download = (name) => `api/${job.path}/download/${name}?language=${state.language}`;

  function takeMode(mode) {
    if (survey.other_modes.includes(mode)) return change(job, { mode });
    if (!confirm(tr("For that, the crabs must be counted again, as a new survey.")))
      return updateView({ redrawn: Date.now() });
    const { name, model, limit, mm_per_pixel } = job;
    start(create("surveys", { name, model, limit, mm_per_pixel, mode, survey: job.id }));
  }

  const reportLink = { class: "button main", target: "_blank", "aria-disabled": isChanging && "true" };
  return h(
    "div",
    { class: "split side-first" },
    h(
      "div",
      { class: "stack" },
      h("section", { class: `card ${isChanging ? "stale" : ""}`, id: "totals" }, summary(survey, takeMode)),
      ui.card(
        ui.row(
          ui.link(tr("Open the report"), `${download("report.html")}&inline=true`, reportLink),
          ui.link(tr("Save the report"), download("report.html"), { download: "" }),
          ui.link(tr("CSV for Excel"), download("crabs.csv"), { download: "" }),
          ui.link(tr("Corrections for Labelme"), download("corrections.zip"), { download: "" }),
          survey.videos.map((name, at) =>
            ui.link(`${tr("Annotated video")} ${at + 1}`, `api/${job.path}/video?${query({ name })}`, {
              download: "",
              title: name,
            }),
          ),
        ),
        h(
          "details",
          {
            key: state.view.redrawn,
            id: "options",
            open: survey.limit_percent === null && survey.precocious_share !== null,
          },
          h("summary", {}, tr("Batch, limit, mode and scale")),
          ui.fields(options(job, takeMode, isChanging ? job.mode : survey.mode)),
        ),
      ),
    ),
    review(job, survey),
  );
}

function summary(survey, takeMode) {
  const { verdict, method, cautions } = inLanguage(survey.words);
  const [grade, sizes] = [{ pass: "good", fail: "poor", undecided: "fair" }[survey.verdict], survey.size_mm];
  const counts = Object.entries(survey.counts).map(([name, count]) => [className(name), count]);
  return [
    verdict.map((text, at) => h("p", { class: grade && !at && `banner ${grade}` }, text)),
    ui.tiles([[tr("Total"), survey.total], ...counts, [tr("Unsure"), survey.unsure]]),
    sizes && h("p", {}, tr("The median body is {median} mm, and nine in ten are from {p5} to {p95} mm.", sizes)),
    cautions.map(ui.note),
    survey.notes.some(({ kind }) => kind === "one tank") &&
      ui.row(
        ui.button(tr("Separate samples"), () => takeMode("samples")),
        ui.button(tr("One tank"), () => takeMode("tank")),
      ),
    h("details", {}, h("summary", {}, tr("How it was sampled and checked")), method.map(ui.hint)),
  ];
}

function pastSurveys() {
  const verdicts = { pass: tr("passes"), fail: tr("fails"), undecided: tr("undecided") };
  function cells(job, jobs) {
    const { total, precocious_share: share, verdict } = job.totals ?? {};
    const widest = Math.max(1, ...jobs.map(({ totals }) => totals?.precocious_share?.high ?? 0));
    const interval =
      share &&
      h(
        "svg",
        { class: "interval", viewBox: `0 0 ${widest} 1`, preserveAspectRatio: "none" },
        h("rect", { x: share.low, width: share.high - share.low, y: 0.3, height: 0.4, fill: "#7cc0bb" }),
        h("rect", { x: share.percent - widest / 100, width: widest / 50, height: 1, fill: "#12343b" }),
      );
    const figure = share && `${share.percent.toFixed(1)}% (${share.low.toFixed(1)}–${share.high.toFixed(1)})`;
    return [verdicts[verdict] ?? stateOf(job), total, figure, interval];
  }
  return history("surveys", tr("Batches compared"), [tr("Result"), tr("Total"), tr("Precocious share"), ""], cells);
}
