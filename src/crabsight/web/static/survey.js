import { api, modelPicker } from "./api.js";
import { button, dropZone, el, field, figures, fill, select, table } from "./dom.js";
import { createAndUpload, jobPanel, when } from "./jobs.js";
import { className, language, say } from "./words.js";

const CROPS_A_PAGE = 120;
const VERDICTS = { pass: "good", fail: "bad", undecided: "doubt" };

export async function surveyView(id) {
  const history = el("section", { id: "history" });
  const listPast = async () => fill(history, pastSurveys(await api("surveys")));
  await listPast();
  if (!id) return [await newSurvey(), history];
  const panel = jobPanel("surveys", id, (job, start) =>
    job.state === "done" ? results(id, listPast) : job.state === "new" && button("start", start, "main"),
  );
  panel.addEventListener("jobchange", listPast);
  return [el("a", { href: "#survey" }, say("new survey")), panel, history];
}

async function newSurvey() {
  const [picker, caution] = await modelPicker();
  const name = el("input", { name: "batch", maxlength: 200 });
  const mode = select(
    ["", "samples", "tank", "belt"].map((value) => [value, say(value || "automatic")]),
    "",
    { name: "mode" },
  );
  const limit = el("input", { name: "limit", type: "number", min: 0, max: 100, step: "any" });
  const scale = el("input", { name: "scale", type: "number", min: 0.0001, max: 999, step: "any" });
  const [chosen, uploading, files] = [el("span", { class: "faint" }), el("div", { class: "stack" }), []];
  const start = button("start", begin, "main");
  start.disabled = true;

  function take(more) {
    files.push(...more);
    fill(chosen, say("files chosen", { count: files.length }));
    start.disabled = !files.length;
  }

  async function begin() {
    if (![limit, scale].every((input) => input.reportValidity())) return;
    const number = (input) => (input.value === "" ? null : input.valueAsNumber);
    const options = {
      name: name.value,
      model: picker.value,
      mode: mode.value || null,
      limit: number(limit),
      mm_per_pixel: number(scale),
    };
    const sent = files.splice(0);
    take([]);
    const id = await createAndUpload("surveys", options, sent, uploading);
    if (id) await api(`surveys/${id}/start`, "POST").finally(() => (location.hash = `survey/${id}`));
  }

  const choices = {
    "choose files": { accept: "image/*,video/*,.heic,.heif", multiple: true },
    "take a photo": { accept: "image/*", capture: "environment" },
  };
  const fields = [
    field("batch", name),
    field("model", picker),
    field("mode", mode),
    field("limit", limit),
    field("scale", scale),
  ];
  return el(
    "section",
    {},
    dropZone("drop a batch", choices, take),
    el("div", { class: "fields" }, fields),
    caution,
    el("div", { class: "row" }, start, chosen),
    uploading,
  );
}

async function results(id, onCorrected) {
  const survey = await api(`surveys/${id}/result`);
  const totals = fill(el("div", { class: "stack", id: "totals" }), summary(survey));
  const kindOf = (crab) => (crab.unsure ? "unsure" : survey.classes[crab.label]?.maturity);

  function crop(crab) {
    const options = [
      ...Object.keys(survey.classes).map((name) => [`=${name}`, className(name)]),
      ["none", say("no crab")],
    ];
    const picker = select(
      crab.unsure ? [["", `${say("unsure")}: ${className(crab.label)}?`], ...options] : options,
      crab.unsure ? "" : crab.label === null ? "none" : `=${crab.label}`,
      { "aria-label": `${say("crab")} ${crab.id}` },
    );
    const figure = el(
      "figure",
      { class: kindOf(crab) },
      el("img", {
        src: `api/surveys/${id}/crabs/${crab.id}.jpg`,
        alt: crab.source,
        title: crab.source,
        loading: "lazy",
      }),
      picker,
    );
    picker.addEventListener("change", async () => {
      const changed = await api(`surveys/${id}/crabs/${crab.id}`, "PATCH", {
        label: picker.value === "none" ? null : picker.value.slice(1),
      });
      fill(totals, summary(changed));
      const counted = changed.crabs.find(({ id: number }) => number === crab.id);
      if (!counted) return location.reload(); // another view of the tank is now the fullest
      figure.replaceWith(crop(counted));
      onCorrected();
    });
    return figure;
  }

  // Those that need a look come first.
  const waiting = ["unsure", "precocious"].flatMap((kind) => survey.crabs.filter((crab) => kindOf(crab) === kind));
  const rest = survey.crabs.filter((crab) => !["unsure", "precocious"].includes(kindOf(crab)));
  const [queue, crops] = [waiting.concat(rest), el("div", { class: "crops" })];
  const more = button("show more", () => {
    crops.append(...queue.splice(0, CROPS_A_PAGE).map(crop));
    more.hidden = !queue.length;
  });
  more.click();
  const download = (name) =>
    el(
      "a",
      { class: "button", href: `api/surveys/${id}/download/${name}?language=${language}`, download: true },
      say(name),
    );
  const downloads = el("div", { class: "row" }, ["report.html", "crabs.csv", "corrections.zip"].map(download));
  return [
    totals,
    downloads,
    survey.crabs.length > 0 && el("p", { class: "faint" }, say("how to correct")),
    crops,
    more,
  ];
}

function summary(survey) {
  const share = survey.precocious_share;
  const tiles = [
    ["total", survey.total],
    ...Object.entries(survey.by_sex),
    ...(survey.shell_up ? [["back", survey.shell_up]] : []),
    ["unsure", survey.unsure],
    ...(share ? [["share", `${share.percent.toFixed(1)}%`]] : []),
  ];
  const [header, ...rows] = survey.table;
  const lines = [...survey.findings];
  return [
    survey.verdict && el("p", { class: `banner ${VERDICTS[survey.verdict]}` }, lines.pop()),
    survey.cautions.map((text) => el("p", { class: "note" }, text)),
    figures(tiles.map(([phrase, value]) => [phrase === "back" ? className(phrase) : say(phrase), value])),
    lines.map((text) => el("p", {}, text)),
    survey.size_mm && el("p", {}, say("sizes", survey.size_mm)),
    table(
      header,
      rows
        .filter((_, index) => index < Object.keys(survey.classes).length)
        .map(([name, ...rest]) => [className(name), ...rest]),
    ),
  ];
}

function pastSurveys(surveys) {
  const widest = Math.max(1, ...surveys.map(({ totals }) => totals?.precocious_share?.high ?? 0));

  function row(job) {
    const { total, by_sex: sexes = {}, precocious_share: share, verdict } = job.totals ?? {};
    const interval =
      share &&
      el(
        "svg",
        { class: "interval", viewBox: `0 0 ${widest} 1`, preserveAspectRatio: "none" },
        el("rect", { x: share.low, width: share.high - share.low, y: 0.3, height: 0.4, fill: "#7cc0bb" }),
        el("rect", { x: share.percent - widest / 100, width: widest / 50, height: 1, fill: "#12343b" }),
      );
    const figure = share && `${share.percent.toFixed(1)}% (${share.low.toFixed(1)}–${share.high.toFixed(1)})`;
    const name = el("a", { href: `#survey/${job.id}` }, job.name || say("unnamed"));
    return [
      name,
      when(job),
      say(verdict ? `verdict ${verdict}` : `state ${job.state}`),
      total,
      sexes.female,
      sexes.male,
      figure,
      interval,
    ];
  }

  const header = [...["batch", "date", "result", "total", "female", "male", "share"].map((phrase) => say(phrase)), ""];
  return surveys.length > 0 && [el("h2", {}, say("past surveys")), table(header, surveys.map(row))];
}
