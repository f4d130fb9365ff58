// Correcting a survey: on a wall of its crabs, on its photos, or by the random hand check.
import { ask, query, remote } from "../api.js";
import { className, tr } from "../i18n.js";
import { send, unshown } from "../outbox.js";
import { state, updateView } from "../state.js";
import { h } from "../vdom.js";
import { areaOf, contains, mark, usualBox, viewer } from "../viewer.js";
import * as ui from "../widgets.js";

const FEWEST_CHECKED = 10;
const isJudged = (crab) => "model_label" in crab;
const isAt = (picture) => (crab) => crab.source === picture.source && crab.frame === picture.frame;

export function review(job, survey) {
  const parts = { check: [tr("Hand check"), handCheck], wall: [tr("All crabs"), wall], photos: [tr("Photos"), photos] };
  if (!survey.to_check.length) delete parts.check;
  const open = state.view.part ?? "wall";
  function show(part, { target }) {
    updateView({ part, selected: null, missed: null });
    // On a phone it lies below the totals.
    if (target.getBoundingClientRect().top > innerHeight / 3) setTimeout(() => target.scrollIntoView());
  }

  const tab = ([name, [title]]) =>
    ui.button(title, (event) => show(name, event), { "aria-pressed": String(name === open) });
  return h(
    "section",
    { class: "card", key: "review" },
    h("div", { class: "tabs" }, Object.entries(parts).map(tab)),
    (parts[open] ?? parts.wall)[1](job, survey, crabsOf(job, survey)),
  );
}

// With the changes that are on their way.
function crabsOf(job, survey) {
  const crabs = new Map([...survey.crabs, ...survey.other_crabs].map((crab) => [crab.id, crab]));
  const edit = (id, more) => crabs.has(id) && crabs.set(id, { ...crabs.get(id), unsure: false, ...more });
  for (const { path, body, key, sent } of unshown((own) => own.job === job.path)) {
    const [part, id] = path.split("/").slice(2);
    if (part === "accepted") for (const own of body) edit(own, { accepted: true, isUnsaved: !sent });
    else if (id) edit(Number(id), { ...body, model_label: null, isUnsaved: !sent });
    else if (part === "crabs") crabs.set(key, { ...body, model_label: null, isUnsaved: !sent });
  }
  return crabs;
}

const titleOf = (crab) => (crab.label === null ? tr("not a crab") : className(crab.label) + (crab.unsure ? "?" : ""));
const colourOf = (survey, crab) => ui.colourAt(Object.keys(survey.classes).indexOf(crab.label));
const cropOf = (job, crab, more) => h("img", { ...more, src: `api/${job.path}/crabs/${crab.id}.jpg`, alt: "" });

function judge(job, crab, label) {
  send(job.path, "PATCH", `${job.path}/crabs/${crab.id}`, { label });
  updateView({ selected: null });
}

function classBar(survey, title, take, keys = {}, ...more) {
  const choices = Object.keys(survey.classes).map((name) => [className(name), () => take(name)]);
  const Escape = () => updateView({ selected: null, missed: null });
  ui.onKeys({ ...ui.numberKeys(choices), Delete: () => take(null), Escape, ...keys });
  return ui.choiceBar(
    title,
    choices,
    ui.button(tr("Not a crab"), () => take(null)),
    more,
  );
}

function acceptAll(job, crabs) {
  const ids = crabs.filter((crab) => !isJudged(crab) && !crab.accepted).map(({ id }) => id);
  return ui.button(tr("Accept all"), () => send(job.path, "POST", `${job.path}/accepted`, ids), {
    disabled: !ids.length,
  });
}

function wall(job, survey, crabs) {
  // Those that need a look come first, and stay there once they are corrected.
  const urgency = (crab) =>
    (crab.model_unsure ?? crab.unsure)
      ? 2
      : Number(survey.classes[crab.model_label ?? crab.label]?.maturity === "precocious");
  const ordered = survey.crabs
    .toSorted((first, second) => urgency(second) - urgency(first))
    .map(({ id }) => crabs.get(id));
  const selected = crabs.get(state.view.selected);
  const tile = (crab) =>
    h(
      "button",
      {
        key: crab.id,
        class: [crab.unsure && "doubtful", crab.isUnsaved && "unsaved", crab.label === null && "struck"]
          .filter(Boolean)
          .join(" "),
        "aria-pressed": String(crab === selected),
        onclick: () => updateView({ selected: crab === selected ? null : crab.id }),
      },
      cropOf(job, crab, { loading: "lazy" }),
      h(
        "span",
        { style: `border-color: ${colourOf(survey, crab)}` },
        h("i", {}, crab.id),
        titleOf(crab),
        (isJudged(crab) || crab.accepted) && " ✓",
      ),
    );
  const seeInPhoto = () =>
    updateView({ part: "photos", at: survey.pictures.findIndex((own) => isAt(own)(selected)), focus: selected.box });
  return [
    h(
      "div",
      { class: "row apart" },
      ui.hint(tr("Tap a crab to correct it. The totals follow.")),
      acceptAll(job, ordered),
    ),
    h("div", { class: "wall" }, ordered.map(tile)),
    selected &&
      classBar(
        survey,
        `${selected.id}`,
        (label) => judge(job, selected, label),
        {},
        ui.button(tr("See it in its photo"), seeInPhoto),
      ),
  ];
}

function photos(job, survey, crabs) {
  const { at = 0, missed, focus } = state.view;
  const shown = survey.pictures[at];
  if (!shown) return ui.hint(tr("No crab was found."));
  const entry = remote(`${job.path}/picture?${query({ name: shown.source, frame: shown.frame })}`);
  const scene = survey.scenes.find(isAt(shown))?.crabs ?? [];
  // A video's crab is listed with the frame that shows it best, and also shows in others.
  const passing = scene
    .filter(({ id }) => crabs.has(id))
    .map(({ id, shapes }) => ({ ...crabs.get(id), box: shapes[0].box }));
  const here = [...passing, ...[...crabs.values()].filter((crab) => !crab.id && isAt(shown)(crab))];
  const selected = here.find(({ id }) => id && id === state.view.selected);
  const go = (step) => () =>
    survey.pictures[at + step] && updateView({ at: at + step, selected: null, missed: null, focus: null });
  const keys = { ArrowLeft: go(-1), ArrowRight: go(1) };

  async function onTap(point) {
    const [hit] = here
      .filter(({ box }) => contains(box, point))
      .sort((first, second) => areaOf(first.box) - areaOf(second.box));
    if (hit) return updateView({ selected: hit.id, missed: null });
    const known = here.map(({ box }) => box);
    const guess = usualBox(known, point, entry.data);
    updateView({ selected: null, missed: guess });
    const [read] = await ask(`${job.path}/tap`, "POST", { name: shown.source, frame: shown.frame, point, known }).catch(
      () => [],
    );
    if (read && state.view.missed === guess) updateView({ missed: read.box });
  }

  function add(label) {
    if (label)
      send(job.path, "POST", `${job.path}/crabs`, { source: shown.source, frame: shown.frame, box: missed, label });
    updateView({ missed: null });
  }

  const kindOf = (crab) =>
    crab === selected ? "selected" : crab.isUnsaved ? "unsaved" : crab.label === null ? "struck" : "";
  const marks = [
    here.map((crab) =>
      mark({
        box: crab.box,
        colour: colourOf(survey, crab),
        text: `${crab.id ?? ""} ${titleOf(crab)}`,
        kind: kindOf(crab),
      }),
    ),
    missed && mark({ box: missed, colour: "#fff", kind: "unsaved" }),
  ];
  ui.onKeys(keys);
  return [
    h("div", { class: "row apart" }, pager(at, survey.pictures.length, go), acceptAll(job, here)),
    entry.data ? viewer({ key: at, picture: entry.data, marks, onTap, focus }) : ui.waiting(entry),
    ui.hint(`${shown.source} · ${tr("Tap a crab that was missed to add it.")}`),
    missed && classBar(survey, tr("Add as"), add, keys),
    selected && classBar(survey, `${selected.id}`, (label) => judge(job, selected, label), keys),
  ];
}

export const pager = (at, count, go) =>
  ui.row(
    ui.button("‹", go(-1), { disabled: at === 0, "aria-label": tr("Previous photo") }),
    h("span", {}, `${at + 1} / ${count}`),
    ui.button("›", go(1), { disabled: at + 1 === count, "aria-label": tr("Next photo") }),
  );

// In the server's random order, and without the model's answers, which would sway the person's.
function handCheck(job, survey, crabs) {
  const order = survey.to_check.map((id) => crabs.get(id));
  const next = order.findIndex((crab) => !isJudged(crab));
  const judged = next < 0 ? order.length : next;
  const at = Math.min(state.view.checkAt ?? judged, judged);
  const [crab, least] = [order[at], Math.min(FEWEST_CHECKED, order.length)];
  const back = () => at > 0 && updateView({ checkAt: at - 1 });

  function take(label) {
    judge(job, crab, label);
    updateView({ checkAt: undefined });
  }

  const values = { count: judged, least, total: order.length };
  return [
    h(
      "p",
      { id: "checked" },
      judged < least
        ? tr("{count} judged. At least {least} are needed.", values)
        : tr("{count} of {total} judged. Each one narrows the interval.", values),
    ),
    h("progress", { max: judged < least ? least : order.length, value: judged }),
    crab && [
      h(
        "div",
        { class: "judging", key: crab.id },
        cropOf(job, crab),
        order[at + 1] && cropOf(job, order[at + 1], { hidden: true }),
      ),
      ui.hint(tr("Judge the crab in the yellow box. They come in a random order, so skip none.")),
      classBar(
        survey,
        "",
        take,
        { Backspace: back },
        ui.button(tr("Back one"), back, { disabled: at === 0, class: "plain" }),
      ),
    ],
  ];
}
