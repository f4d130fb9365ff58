// Installing what training needs, from the page.
import { ask, changed, remote } from "../api.js";
import { inLanguage, tr } from "../i18n.js";
import { state, update, updateView } from "../state.js";
import { h } from "../vdom.js";
import * as ui from "../widgets.js";

export function installCard() {
  const { state: stage, step, reasons, mirrors = [] } = remote("installation", 1000).data ?? {};
  if (stage === "done") remote("about", 1000);
  const index = state.view.index ?? (state.language === "zh" ? mirrors[0] : "") ?? "";
  const install = () =>
    ask("installation", "POST", { index: index || null })
      .then(changed)
      .then(() => update());
  const sources = [
    ["", tr("PyPI, the usual source")],
    ...mirrors.map((url) => [url, tr("Mirror: {host}", { host: new URL(url).host })]),
  ];
  return ui.card(
    h("p", {}, tr("Training needs PyTorch, which is not installed. Teaching and surveys work without it.")),
    stage === "running"
      ? [h("progress"), ui.hint(step ? tr("Fetching {name}…", { name: step }) : tr("Installing…"))]
      : [
          ui.note(inLanguage(reasons)),
          h(
            "div",
            { class: "row end" },
            ui.field(
              tr("Download from"),
              ui.select("index", index, (value) => updateView({ index: value }), sources),
            ),
            ui.mainButton(tr("Install"), install),
          ),
        ],
  );
}
