// Building the page. Text only ever goes in as text nodes, so no name can become markup.
import { say } from "./words.js";

const SVG_TAGS = new Set(["svg", "g", "image", "rect", "path", "circle", "text", "polyline", "title"]);

export function el(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const field = (phrase, control) => el("label", {}, el("span", {}, say(phrase)), control);

export const button = (phrase, onclick, kind) => el("button", { onclick, class: kind }, say(phrase));

export function select(options, chosen, attributes = {}) {
  return el(
    "select",
    attributes,
    options.map(([value, text]) => el("option", { value, selected: value === chosen }, text)),
  );
}

export function table(header, rows) {
  const line = (cells, tag) =>
    el(
      "tr",
      {},
      cells.map((cell) => el(tag, {}, cell)),
    );
  return el(
    "div",
    { class: "scroll" },
    el(
      "table",
      {},
      line(header, "th"),
      rows.map((row) => line(row, "td")),
    ),
  );
}

export function figures(pairs) {
  const tile = ([name, value]) => el("div", {}, el("span", { class: "faint" }, name), el("b", {}, value));
  return el("div", { class: "figures" }, pairs.map(tile));
}

export function complain(text) {
  const message = el("p", { onclick: () => message.remove() }, text);
  document.querySelector("#messages").append(message);
}

// `choices` are buttons, each with the attributes of its file input. `take` gets [relative name, File] pairs.
export function dropZone(phrase, choices, take) {
  const pickers = Object.entries(choices).map(([label, attributes]) => {
    const input = el("input", { type: "file", hidden: true, ...attributes });
    input.addEventListener("change", () => {
      take([...input.files].map((file) => [file.webkitRelativePath || file.name, file]));
      input.value = "";
    });
    return [input, button(label, () => input.click())];
  });
  const zone = el("div", { class: "drop" }, el("p", {}, say(phrase)), el("div", { class: "row" }, pickers));
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", async (event) => {
    zone.classList.remove("over");
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const dropped = items.map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
    take((await Promise.all(dropped.map(([entry, file]) => (entry ? filesUnder(entry) : [[file.name, file]])))).flat());
  });
  return zone;
}

async function filesUnder(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))]];
  const [reader, found] = [entry.createReader(), []];
  for (let batch; (batch = await new Promise((...ends) => reader.readEntries(...ends))).length;) {
    for (const child of batch) found.push(...(await filesUnder(child)));
  }
  return found;
}
