// What surveys and trainings share: uploading, waiting, and saying how a job ended.
import { api, poll } from "./api.js";
import { button, complain, el, fill } from "./dom.js";
import { language, say } from "./words.js";

const SYSTEM_FILE = /(^|\/)(\.|__MACOSX\/|Thumbs\.db$|desktop\.ini$)/;
const ACTIVE = ["queued", "running"];
const NOTHING_TO_EXPLAIN = ["done", "new"];

export const when = (job) => new Date(job.created).toLocaleString(language, { dateStyle: "short", timeStyle: "short" });

// Returns the new job's id, or null if the user cancelled or nothing arrived. A file that is refused does not stop the rest.
export async function createAndUpload(kind, options, files, panel) {
  const wanted = files.filter(([name]) => !SYSTEM_FILE.test(name));
  const { id } = await api(kind, "POST", { ...options, files: wanted.map(([name]) => name) });
  const bar = el("progress", { max: wanted.reduce((sum, [, file]) => sum + file.size, 1), value: 0 });
  let [cancelled, arrived] = [false, 0];
  fill(
    panel,
    el("p", {}, say("uploading")),
    bar,
    button("cancel", () => (cancelled = true)),
  );
  for (const [name, file] of wanted) {
    if (cancelled) break;
    await api(`${kind}/${id}/files?name=${encodeURIComponent(name)}`, "PUT", file).then(
      () => arrived++,
      (error) => complain(error.message),
    );
    bar.value += file.size;
  }
  fill(panel);
  if (arrived && !cancelled) return id;
  await api(`${kind}/${id}`, "DELETE");
  return null;
}

// A section that follows a job, and calls `details(job)` for what to show of it in each state.
export function jobPanel(kind, id, details) {
  const [heading, actions, body] = [
    el("div", { class: "stack" }),
    el("div", { class: "row" }),
    el("div", { class: "stack" }),
  ];
  const panel = el("section", { id: "job" }, heading, body, actions);
  const act = (verb) => () => api(`${kind}/${id}/${verb}`, "POST").then(refresh);
  let shown;

  async function remove() {
    if (!confirm(say("really delete"))) return;
    await api(`${kind}/${id}`, "DELETE");
    location.hash = location.hash.split("/")[0];
  }

  async function refresh() {
    const job = await api(`${kind}/${id}`);
    const active = ACTIVE.includes(job.state);
    const left =
      job.progress?.seconds_left && say("minutes left", { minutes: Math.ceil(job.progress.seconds_left / 60) });
    fill(
      heading,
      el("h2", {}, job.name || when(job)),
      !NOTHING_TO_EXPLAIN.includes(job.state) &&
        el(
          "p",
          { class: active ? "" : "note" },
          [say(job.state), job.reason, active && left].filter(Boolean).join(" · "),
        ),
      active && el("progress", { value: job.progress?.fraction || null }),
    );
    if (active || job.state !== shown) fill(body, await details(job, act("start")));
    if (job.state !== shown) {
      const stopped = !active && !NOTHING_TO_EXPLAIN.includes(job.state);
      fill(
        actions,
        stopped && button("start again", act("start"), "main"),
        active ? button("cancel", act("cancel")) : button("delete", remove),
      );
      panel.dispatchEvent(new Event("jobchange"));
    }
    shown = job.state;
  }

  refresh().then(() =>
    poll(
      panel,
      400,
      () =>
        ACTIVE.includes(shown) &&
        refresh().catch(() => fill(heading, el("p", { class: "note" }, say("no server")))),
    ),
  );
  return panel;
}
