// The page's texts are English, and are looked up in the catalogue that the server shares with the command line.
import { state } from "./state.js";

const catalogues = await (await fetch("api/catalogues")).json();
const KNOWN_NAMES = new Set(["female", "male", "back", "tail", "hinge", "tip"]);

export function tr(text, values = {}) {
  const catalogue = catalogues[state.language];
  return (Object.hasOwn(catalogue, text) ? catalogue[text] : text).replace(/\{(\w+)\}/g, (_, name) => values[name]);
}

// Of a text that the server gave in every language.
export const inLanguage = (texts) => texts?.[state.language] ?? texts?.en;

export const className = (name) => (KNOWN_NAMES.has(name) ? tr(name) : name);

export const dateAndTime = (time) =>
  new Date(time).toLocaleString(state.language, { dateStyle: "short", timeStyle: "short" });

export const timeOfDay = (time) => new Date(time).toLocaleTimeString(state.language, { hour12: false });
