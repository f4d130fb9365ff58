// The pieces that every view is made of.
import { remote } from "./api.js";
import { dateAndTime, tr } from "./i18n.js";
import { state } from "./state.js";
import { h } from "./vdom.js";

export const COLOURS = ["#56b4e9", "#f082be", "#00c896", "#f0e442", "#e69f00", "#aaa0ff", "#ff785a", "#c8c8c8"];
export const colourAt = (index) => COLOURS.at(index % COLOURS.length);

export const card = (...children) => h("section", { class: "card" }, children);
export const row = (...children) => h("div", { class: "row" }, children);
export const note = (text) => text && h("p", { class: "note" }, text);
export const hint = (text) => h("p", { class: "hint" }, text);
export const button = (text, onclick, more = {}) => h("button", { onclick, ...more }, text);
export const mainButton = (text, onclick, more = {}) => button(text, onclick, { class: "main", ...more });
export const link = (text, href, more = {}) => h("a", { class: "button", href, ...more }, text);
export const field = (text, control) => h("label", { key: control.properties.name }, h("span", {}, text), control);
export const fields = (...children) => h("div", { class: "fields" }, children);
export const waiting = (entry) => (entry.error ? note(entry.error.message) : h("progress"));

export const textInput = (name, value, take, more = {}) =>
  h("input", { name, value, maxlength: 100, onchange: (event) => take(event.target.value), ...more });

export function numberInput(name, value, take, range) {
  const onchange = ({ target }) => target.reportValidity() && take(target.value === "" ? null : target.valueAsNumber);
  return h("input", { name, value, type: "number", step: "any", inputmode: "decimal", onchange, ...range });
}

export function select(name, value, take, options) {
  const items = options.map(([own, text]) => h("option", { value: own, key: own }, text));
  return h("select", { name, value, onchange: (event) => take(event.target.value) }, items);
}

export function table(header, rows) {
  const line = (cells, tag) => h("tr", {}, ...cells.map((cell) => h(tag, {}, cell)));
  return h("div", { class: "scroll" }, h("table", {}, line(header, "th"), ...rows.map((cells) => line(cells, "td"))));
}

export function tiles(pairs) {
  const tile = ([name, value]) => h("div", {}, h("span", {}, name), h("b", {}, value));
  return h("div", { class: "tiles" }, pairs.filter(Boolean).map(tile));
}

// The plain verdict on a model's score.
export function gradeBanner(grade, percent) {
  const texts = {
    good: tr("Good: right for {percent} % of crabs that it had not seen.", { percent }),
    fair: tr("Usable with a hand check: right for {percent} % of crabs that it had not seen.", { percent }),
    poor: tr("Not usable yet: right for only {percent} % of crabs that it had not seen.", { percent }),
  };
  return h("p", { class: `banner ${grade}`, role: "status" }, texts[grade]);
}

// `choices` are [text, action] for the keys 1 to 9. `more` are further buttons.
export function choiceBar(title, choices, ...more) {
  const choice = ([text, action, colour], at) =>
    button([h("kbd", { style: `background: ${colour ?? colourAt(at)}` }, at < 9 ? at + 1 : ""), text], action);
  return h(
    "div",
    { class: "choices", role: "toolbar", key: "choices" },
    title && h("b", {}, title),
    choices.map(choice),
    more,
  );
}

export const numberKeys = (choices) =>
  Object.fromEntries(choices.slice(0, 9).map(([, action], at) => [at + 1, action]));

let keyActions = {};

// What each key does until the page is next drawn.
export const onKeys = (actions) => (keyActions = actions);

addEventListener("keydown", (event) => {
  const action = keyActions[`${event.ctrlKey || event.metaKey ? "Control+" : ""}${event.key}`];
  const isOwn = event.target.matches("input, select") || (event.key === "Enter" && event.target.matches("a, button"));
  if (!action || isOwn || event.altKey) return;
  event.preventDefault();
  action();
});

// The model that is chosen if it is still on offer, and otherwise the default.
export function offeredModel(wanted = state.model) {
  const models = remote("models", 3000).data;
  return models && (models.find(({ id }) => id === wanted) ?? models[0]).id;
}

export function modelField(chosen, take) {
  const shipped = { general: tr("General (accurate)"), bundled: tr("Bundled (fast)") };
  const title = ({ id, name, created }) =>
    shipped[id] ?? [name || tr("(no name)"), created && dateAndTime(created)].filter(Boolean).join(" · ");
  const options = (remote("models", 3000).data ?? []).map((model) => [model.id, title(model)]);
  return field(tr("Model"), select("model", options.length ? chosen : null, take, options));
}

export const shippedNote = (model) =>
  ["general", "bundled"].includes(model) &&
  hint(tr("This model learnt from green crabs. It tells sex, but precocity must be taught."));
