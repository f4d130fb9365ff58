// The first screen: what to do, and a model to try on a photo.
import { ask, pictureOf, remote, request, wordsFor } from "../api.js";
import { dropZone, onlyMedia, photoPickers } from "../files.js";
import { className, tr } from "../i18n.js";
import { complain, state, update, updateView } from "../state.js";
import { h } from "../vdom.js";
import { detectionMark, viewer } from "../viewer.js";
import {
  button,
  card,
  colourAt,
  field,
  fields,
  hint,
  modelField,
  note,
  offeredModel,
  shippedNote,
  tiles,
} from "../widgets.js";

const [LOWEST_SCORE, MOST_BYTES, MOST_PHOTOS] = [0.05, 100e6, 40];

export function homeView() {
  const step = (view, number, title, text) =>
    h(
      "a",
      { class: "card step", href: `#${state.places[view] ?? view}` },
      h("i", {}, number),
      h("b", {}, title),
      hint(text),
    );
  return [
    h("div", { class: "heading" }, h("h1", {}, tr("How many of this batch are precocious?"))),
    h(
      "div",
      { class: "steps" },
      step(
        "teach",
        1,
        tr("Teach it your crabs"),
        tr("Sort about ten precocious and ten normal crabs, and photograph their undersides."),
      ),
      step(
        "survey",
        2,
        tr("Survey a batch"),
        tr("Photograph a sample, check a few crabs by hand, and print the report."),
      ),
      step(
        "label",
        "+",
        tr("For a processing line"),
        tr("Label photos from its camera, train a fast model, and watch it run."),
      ),
    ),
    tryOut(),
  ];
}

function tryOut() {
  const model = offeredModel();
  const photo = state.inspected[state.view.shown ?? state.inspected.length - 1];
  const sample = async () => take([["sample.jpg", (await request("sample.jpg")).content]]);
  const buttons = [photoPickers(take, "image/*,.heic,.heif"), button(tr("Try a sample"), sample, { class: "main" })];
  const controls = card(
    h("h2", {}, tr("Try it on a photo")),
    dropZone(tr("Drop photos here"), take, buttons),
    fields(modelField(model, (chosen) => update({ model: chosen, view: { shown: state.view.shown } }))),
    shippedNote(model),
    state.view.isReading && h("progress"),
  );
  return photo && model ? inspection(photo, model, controls) : controls;
}

function inspection(photo, model, controls) {
  const { threshold, classes = [] } = remote(`models/${model}`).data ?? {};
  const [record, least] = [recordOf(photo, model), state.view.least ?? threshold];
  const shown = record?.detections.filter(({ score }) => score >= least) ?? [];
  const marks = shown.map((own) => detectionMark(own, colourAt(classes.findIndex(({ name }) => name === own.label))));
  const counts = classes.map(({ name }) => [className(name), shown.filter(({ label }) => label === name).length]);
  const oninput = (event) => updateView({ least: event.target.valueAsNumber });
  const slider = h("input", {
    name: "score",
    type: "range",
    min: LOWEST_SCORE,
    max: 1,
    step: 0.01,
    value: least,
    oninput,
  });
  const thumbnail = (own, at) =>
    button(h("img", { src: own.picture.url, alt: own.name }), () => updateView({ shown: at }), {
      "aria-current": own === photo,
    });
  return h(
    "div",
    { class: "split" },
    h(
      "div",
      { class: "stack" },
      viewer({ key: photo.picture.url, picture: photo.picture, marks }),
      state.inspected.length > 1 && h("div", { class: "thumbnails" }, state.inspected.map(thumbnail)),
    ),
    h(
      "div",
      { class: "stack" },
      card(
        record ? tiles(counts) : h("progress"),
        record?.too_small && note(tr("Crabs are probably too small to read. Move closer.")),
        fields(field(`${tr("Lowest score")} ${least?.toFixed(2) ?? ""}`, slider)),
      ),
      controls,
    ),
  );
}

function recordOf(photo, model) {
  if (!(model in photo.records)) {
    photo.records[model] = null;
    ask(`detect?model=${model}&min_score=${LOWEST_SCORE}`, "POST", photo.form).then(
      (record) => update(void (photo.records[model] = record)),
      (error) => setTimeout(() => delete photo.records[model], 3000) && complain(wordsFor(error)),
    );
  }
  return photo.records[model];
}

async function take(files) {
  updateView({ isReading: true, shown: undefined });
  for (const [name, file] of onlyMedia(files).slice(0, MOST_PHOTOS)) {
    try {
      const megabytes = MOST_BYTES / 1e6;
      if (file.size > MOST_BYTES)
        throw new Error(tr("{name} is over {megabytes} MB. Send a smaller copy.", { name, megabytes }));
      const form = new FormData();
      form.append("file", new Blob([await file.arrayBuffer()]), name); // a copy, which outlives the file's name
      const photo = { name, form, records: {}, picture: pictureOf(await request("preview", "POST", form)) };
      update({ inspected: [...state.inspected, photo].slice(-MOST_PHOTOS) });
    } catch (error) {
      complain(wordsFor(error));
    }
  }
  updateView({ isReading: false });
}
