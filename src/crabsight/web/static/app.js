// The frame of the page. The address says what is shown, as #survey or #survey/ID, so reloading and going back work.
import { ask, changed, remote, tracking, wordsFor } from "./api.js";
import { tr } from "./i18n.js";
import { dropShown, unsent } from "./outbox.js";
import { complain, renderWith, state, update } from "./state.js";
import { h, patch } from "./vdom.js";
import { homeView } from "./views/home.js";
import { labelView } from "./views/label.js";
import { lineView } from "./views/line.js";
import { surveyView } from "./views/survey.js";
import { teachView } from "./views/teach.js";
import { trainView } from "./views/train.js";
import { button, hint, onKeys, row } from "./widgets.js";

const VIEWS = {
  home: homeView,
  teach: teachView,
  survey: surveyView,
  label: labelView,
  train: trainView,
  line: lineView,
};

function address() {
  const [view, id] = location.hash.slice(1).split("/");
  return Object.hasOwn(VIEWS, view) ? [view, id && encodeURIComponent(id)] : ["home"];
}

function page() {
  const [view, id] = address();
  document.documentElement.lang = state.language;
  onKeys({});
  return [
    header(view),
    state.offline &&
      h(
        "p",
        { id: "offline", role: "alert" },
        tr("No connection. Your changes are kept here, and will be sent when it is back."),
      ),
    h("main", { key: location.hash, class: view }, VIEWS[view](id)),
    state.showsPhone && phoneDialog(),
    h("div", { id: "messages", role: "alert" }, state.messages.map(message)),
  ];
}

function header(view) {
  const titles = {
    home: tr("Home"),
    teach: tr("Teach"),
    survey: tr("Survey"),
    label: tr("Label"),
    train: tr("Train"),
    line: tr("Line"),
  };
  const tab = ([name, title]) =>
    h("a", { href: `#${state.places[name] ?? name}`, "aria-current": name === view && "page" }, title);
  const count = unsent().length;
  const switchLanguage = () => update({ language: state.language === "zh" ? "en" : "zh" });
  return h(
    "header",
    {},
    h("strong", {}, h("img", { src: "icon.svg", alt: "" }), "crabsight"),
    h("nav", {}, Object.entries(titles).map(tab)),
    h(
      "span",
      { id: "saving", class: count > 0 && "unsaved" },
      count ? tr("{count} not saved yet", { count }) : tr("All saved"),
    ),
    button(tr("Connect a phone"), () => openToPhones(), { id: "phone", class: "plain" }),
    button(state.language === "zh" ? "English" : "中文", switchLanguage, { id: "language", class: "plain" }),
  );
}

async function openToPhones(address) {
  await ask(address ? `phone?address=${address}` : "phone", "POST");
  changed();
  update({ showsPhone: true });
}

function phoneDialog() {
  const { qr_code: code, link, can_close: canClose, other_addresses: others = [] } = remote("about").data ?? {};
  const hide = () => update({ showsPhone: false });
  const close = () => ask("phone", "DELETE").then(changed).then(hide);
  const show = (node) => queueMicrotask(() => node.isConnected && !node.open && node.showModal());
  return h(
    "dialog",
    { ref: show, onclose: hide },
    h("h2", {}, tr("Scan this with a phone on the same Wi-Fi")),
    code ? h("img", { src: code, alt: link }) : h("progress"),
    hint(tr("Anyone on this network who has this code can use the page. It is not encrypted.")),
    row(
      button(tr("Done"), hide, { class: "main" }),
      canClose && button(tr("Disconnect phones"), close),
      others.map((own) => button(tr("Use {address}", { address: own }), () => openToPhones(own))),
    ),
  );
}

function message(text) {
  const close = () => update({ messages: state.messages.filter((own) => own !== text) });
  return h("p", { key: text }, h("span", {}, text), button("×", close, { class: "plain", "aria-label": tr("Close") }));
}

function arrive() {
  const [view, id] = address();
  update({ view: {}, places: { ...state.places, [view]: id ? `${view}/${id}` : view } });
}

renderWith(() => {
  tracking(() => {
    remote("about", state.offline ? 1000 : Infinity); // which notices that the server is back
    patch(document.body, page());
  });
  dropShown();
});
addEventListener("hashchange", () => {
  arrive();
  scrollTo(0, 0);
});
addEventListener("unhandledrejection", ({ reason }) => complain(wordsFor(reason)));
// A file that misses a drop zone must not replace the page.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
arrive();
