// Talking to the server. A refusal is thrown as an Error whose message is in the page's language.
import { el, select } from "./dom.js";
import { language, say } from "./words.js";

export async function api(path, method = "GET", body = undefined, signal = undefined) {
  const isJson = body?.constructor === Object;
  const headers = { "Accept-Language": language, ...(isJson && { "Content-Type": "application/json" }) };
  const response = await fetch(`api/${path}`, {
    method,
    headers,
    signal,
    body: isJson ? JSON.stringify(body) : body,
  }).catch(() => {
    throw new Error(say("no server"));
  });
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({}));
    throw new Error(typeof detail === "string" ? detail : say("bad request"));
  }
  if (response.status === 204) return null;
  return response.headers.get("Content-Type")?.includes("json") ? response.json() : response.blob();
}

// Call `work` every `milliseconds` for as long as `node` is on the page.
export async function poll(node, milliseconds, work) {
  do {
    await work();
    await new Promise((resume) => setTimeout(resume, milliseconds));
  } while (node.isConnected);
}

export const chooseModel = (id) => localStorage.setItem("model", id);

// The choice of model, which every view shares, and the caution that goes with the shipped ones.
export async function modelPicker(onchange = () => {}) {
  const isShipped = (id) => ["general", "bundled"].includes(id);
  const options = (await api("models")).map(({ id, name }) => [id, isShipped(id) ? say(`${id} model`) : name]);
  const picker = select(options, localStorage.getItem("model"), { name: "model" });
  const caution = el("p", { class: "note", hidden: !isShipped(picker.value) }, say("green crabs"));
  picker.addEventListener("change", () => {
    chooseModel(picker.value);
    caution.hidden = !isShipped(picker.value);
    onchange();
  });
  return [picker, caution];
}
