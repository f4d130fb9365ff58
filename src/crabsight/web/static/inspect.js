import { api, modelPicker } from "./api.js";
import { complain, dropZone, el, field, fill } from "./dom.js";
import { zoomablePicture } from "./picture.js";
import { className, say } from "./words.js";

const LOWEST_SCORE = 0.05;
const photos = []; // they outlive the view, so that changing language or tab loses nothing
let current;

export async function inspectView() {
  const [picker, caution] = await modelPicker(useModel);
  const slider = el("input", { type: "range", min: LOWEST_SCORE, max: 1, step: 0.01, oninput: filter });
  const [thumbnails, viewer, tally, score] = [el("div", { class: "thumbnails" }), el("section"), el("p"), el("span")];
  let model, picture, record;

  async function useModel() {
    model = { id: picker.value, ...(await api(`models/${picker.value}`)) };
    slider.value = model.threshold;
    await (current ? open(current) : filter());
  }

  async function detect({ file, records }) {
    const { id } = model;
    return (records[id] ??= await api(`detect?model=${id}&min_score=${LOWEST_SCORE}`, "POST", form(file)));
  }

  async function open(photo) {
    current = photo;
    const [asked, found] = [model, await detect(photo)];
    if (photo !== current || asked !== model) return;
    [record, picture] = [found, zoomablePicture(photo.url, found, model.classes)];
    const name = el("span", { class: "faint" }, photo.file.name);
    fill(viewer, picture.node, el("div", { class: "row" }, picture.controls, name), tally, thumbnails);
    listPhotos();
    filter();
  }

  function listPhotos() {
    const thumbnail = (photo) =>
      el(
        "button",
        { onclick: () => open(photo), "aria-current": photo === current },
        el("img", { src: photo.url, alt: photo.file.name, loading: "lazy" }),
      );
    fill(thumbnails, photos.length > 1 && photos.map(thumbnail));
  }

  function filter() {
    fill(score, `${say("lowest score")} ${Number(slider.value).toFixed(2)}`);
    if (!picture) return;
    const shown = record.detections.filter((detection) => detection.score >= slider.value);
    const counts = model.classes.map(({ name }) => [name, shown.filter((detection) => detection.label === name).length]);
    const found = counts.filter(([, count]) => count).map(([name, count]) => `${className(name)} ${count}`);
    fill(tally, [...found, ...(record.too_small ? [say("too small")] : [])].join(" · ") || say("nothing found"));
    picture.show(shown);
  }

  async function take(files) {
    let opened = false;
    for (const [, file] of files) {
      try {
        if (file.size > 100e6) throw new Error(say("too large", { name: file.name }));
        const photo = { file, records: {} };
        await detect(photo);
        photos.push(Object.assign(photo, { url: await showable(file) }));
        await (opened ? listPhotos() : open(photo));
        opened = true;
      } catch (error) {
        complain(error.message);
      }
    }
  }

  await useModel();
  const choices = {
    "choose photos": { accept: "image/*,.heic,.heif", multiple: true },
    "take a photo": { accept: "image/*", capture: "environment" },
  };
  const fields = el("div", { class: "fields" }, field("model", picker), el("label", {}, score, slider));
  return [el("section", {}, dropZone("drop photos", choices, take), fields, caution), viewer];
}

function form(file) {
  const data = new FormData();
  data.append("file", file);
  return data;
}

// Browsers agree with the server on how to turn a JPEG, but cannot show HEIC or TIFF.
async function showable(file) {
  return URL.createObjectURL(file.type === "image/jpeg" ? file : await api("preview", "POST", form(file)));
}
