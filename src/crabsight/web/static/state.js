// All that the page knows beyond what the server holds and what waits in the outbox.
const KEPT = ["language", "model", "drafts", "places"]; // across reloads

export const state = {
  language: navigator.language.startsWith("zh") ? "zh" : "en",
  model: null,
  drafts: {}, // by kind: a job that has no files yet, and so is not on the server
  places: {}, // by view: the address that it last had
  messages: [],
  offline: false,
  showsPhone: false,
  inspected: [], // photos that were tried on the first screen
  view: {}, // what is selected or open, until the address changes
  ...JSON.parse(localStorage.getItem("crabsight")),
};

let [render, isDue] = [() => {}, false];

export const renderWith = (work) => (render = work);

export function update(changes = {}) {
  Object.assign(state, changes);
  if (KEPT.some((name) => name in changes)) {
    localStorage.setItem("crabsight", JSON.stringify(Object.fromEntries(KEPT.map((name) => [name, state[name]]))));
  }
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    render();
  });
}

export const updateView = (changes) => update({ view: { ...state.view, ...changes } });

export const complain = (text) =>
  update({ messages: [...state.messages.filter((own) => own !== text), text].slice(-3) });

export const randomHex = (bytes) =>
  [...crypto.getRandomValues(new Uint8Array(bytes))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
