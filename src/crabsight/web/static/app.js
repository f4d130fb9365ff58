import { api } from "./api.js";
import { complain, el, fill } from "./dom.js";
import { inspectView } from "./inspect.js";
import { lineView } from "./line.js";
import { surveyView } from "./survey.js";
import { trainView } from "./train.js";
import { language, say, switchLanguage } from "./words.js";

const VIEWS = { inspect: inspectView, survey: surveyView, train: trainView, line: lineView };

// The address says what is shown, as #survey or #survey/ID, so that reloading and going back both work.
async function show() {
  const address = location.hash;
  const [asked, job] = address.slice(1).split("/");
  const view = Object.hasOwn(VIEWS, asked) ? asked : "inspect";
  document.documentElement.lang = language;
  fill(document.querySelector("#language"), say("other language"));
  const link = (name) => el("a", { href: `#${name}`, "aria-current": name === view && "page" }, say(name));
  fill(document.querySelector("nav"), Object.keys(VIEWS).map(link));
  const about = await api("about");
  const phone =
    view === "inspect" &&
    about.qr_code &&
    el("section", {}, el("p", {}, say("scan")), el("img", { src: about.qr_code, alt: "" }));
  const parts = await VIEWS[view](job && encodeURIComponent(job), about);
  if (address === location.hash) fill(document.querySelector("main"), parts, phone);
}

document.querySelector("#language").addEventListener("click", () => {
  switchLanguage();
  show();
});
document.querySelector("nav").addEventListener("click", () => fill(document.querySelector("#messages")));
addEventListener("hashchange", show);
addEventListener("unhandledrejection", (event) => complain(event.reason.message));
// A file that misses a drop zone must not replace the page.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
show();
