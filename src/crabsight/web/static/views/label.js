// A set of photos to label. editor.js labels one of them.
import { query, remote } from "../api.js";
import { addFiles, dropZone, fileList, lostNote, onlyMedia, photoPickers } from "../files.js";
import { tr } from "../i18n.js";
import { change, create, heading, history, isActive, jobAt, progressOf, start, stateOf } from "../jobs.js";
import { unshown } from "../outbox.js";
import { state, updateView } from "../state.js";
import { h } from "../vdom.js";
import * as ui from "../widgets.js";
import { editor } from "./editor.js";
import { pager } from "./review.js";

export function labelView(id) {
  const job = jobAt("labellings", id, { name: "", model: null });
  const past = history("labellings", tr("Sets of photos"), [tr("Result")], (own) => [stateOf(own)]);
  if (job.isAbsent) return [ui.waiting(job), ui.link(tr("New set"), "#label"), past];
  if (job.isDraft) job.model = job.options.model = ui.offeredModel(job.model ?? state.model);
  const photos = photosOf(job);
  const take = (files) => addFiles(job, onlyMedia(files)) && start(job);
  const files = ui.card(
    !photos.length && h("p", {}, tr("The model proposes labels, and you correct them. A video gives up to 30 photos.")),
    dropZone(tr("Drop photos here"), take, photoPickers(take)),
    fileList(job, "", () => start(job)),
    lostNote(job),
    job.unread?.length > 0 &&
      ui.note(
        tr("{count} of the files, such as {name}, cannot be read.", { count: job.unread.length, name: job.unread[0] }),
      ),
    progressOf(job, tr("Resume")),
    ui.fields(
      ui.field(
        tr("Name"),
        ui.textInput("name", job.name, (name) => change(job, { name })),
      ),
      job.isDraft && ui.modelField(job.model, (model) => change(job, { model })),
    ),
  );
  return [heading(job, tr("Label photos"), tr("New set")), photos.length > 0 && workbench(job, photos), files, past];
}

const labelsPath = (job, name) => `${job.path}/labels?${query({ name })}`;

function photosOf(job) {
  if (job.isDraft) return [];
  const saving = new Map(unshown((own) => own.job === job.path).map((own) => [own.path, own.body]));
  const entry = remote(`${job.path}/photos`, isActive(job) ? 1000 : 3000);
  return (entry.data ?? []).map(({ name, unchecked }) => ({
    name,
    unchecked: saving.get(labelsPath(job, name))?.unchecked ?? unchecked,
  }));
}

function workbench(job, photos) {
  // It stays on one photo while others arrive and the order changes.
  state.view.photo ??= (photos.find((photo) => photo.unchecked) ?? photos[0]).name;
  const at = Math.max(
    photos.findIndex(({ name }) => name === state.view.photo),
    0,
  );
  const show = (photo) => photo && updateView({ photo: photo.name, selected: null, undo: [], tool: null });
  const go = (step) => () => show(photos[at + step]);
  const next = [...photos.slice(at + 1), ...photos.slice(0, at)].find((photo) => photo.unchecked);
  const [current] = [photos[at], next].filter(Boolean).map(({ name }) => ({
    name,
    path: labelsPath(job, name),
    labels: remote(labelsPath(job, name), 2000),
    picture: remote(`${job.path}/picture?${query({ name })}`),
  }));
  const accepted = photos.filter((photo) => !photo.unchecked).length;
  const isReady = accepted > 0 && !unshown((own) => own.job === job.path).length;
  const from = { name: job.name, labelling: job.id };
  return [
    editor(job, current, pager(at, photos.length, go), { ArrowLeft: go(-1), ArrowRight: go(1) }, () => show(next)),
    ui.card(
      h(
        "p",
        { id: "accepted" },
        tr("{count} of {total} photos accepted. The most useful come first.", {
          count: accepted,
          total: photos.length,
        }),
      ),
      h("progress", { max: photos.length, value: accepted }),
      ui.row(
        ui.button(tr("Teach from these"), () => start(create("teachings", from)), { disabled: !isReady }),
        ui.button(tr("Train on these"), () => create("trainings", from), { disabled: !isReady }),
        ui.link(tr("Download for Labelme"), `api/${job.path}/download/labels.zip`, { download: "" }),
      ),
    ),
  ];
}
