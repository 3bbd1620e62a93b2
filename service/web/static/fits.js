// All fits, a page at a time, to open or to compare.

import { ask, hasEnded, pause } from "./api.js";
import { $, element, fixed, paragraph, table } from "./dom.js";
import { bind, cautions, failure, onSubmit, present } from "./forms.js";
import { load, reset, set, state, watch } from "./store.js";
import { inPageWords, titleOf, titles } from "./words.js";

/** It asks again for as long as any of them is unfinished, or the service is away. */
export function listFits() {
  load("fits", async (signal, show) => {
    while (!signal.aborted) {
      try {
        const page = await ask(state.fitsPage, signal);
        if (page.jobs.every(hasEnded)) return page;
        if (JSON.stringify(page.jobs.map(cells)) !== JSON.stringify(state.fits?.value?.jobs.map(cells))) show({ value: page });
      } catch (error) {
        if (error.status < 500) throw error;
        show({ error });
      }
      await pause(1);
    }
  }, state.fits);
}

const cells = (job) => [
  job.source ?? "",
  job.converged === false ? "not converged" : job.status,
  new Date(job.created_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
];

function tick(job, isOn) {
  set({ ticked: [...state.ticked.filter(({ id }) => id !== job.id), ...(isOn ? [job] : [])] });
}

/** The link to the open fit changes nothing, and still leads to its results. */
function reveal({ id }) {
  if (state.fit === id) $("results-title").focus();
}

const row = (job) => [
  element("input", {
    type: "checkbox",
    id: `tick-${job.id}`,
    checked: state.ticked.some(({ id }) => id === job.id),
    disabled: job.status !== "succeeded",
    ariaLabel: `Compare ${titleOf(job)}`,
    onchange: ({ target }) => tick(job, target.checked),
  }),
  element("a", { id: `open-${job.id}`, href: `#fit=${job.id}`, onclick: () => reveal(job) }, titleOf(job)),
  ...cells(job),
];

watch(["fits"], () => {
  const { value: page, error } = state.fits ?? {};
  const focused = $("fits").contains(document.activeElement) && document.activeElement.id;
  $("fits").replaceChildren(error ? failure(error) : page?.jobs.length
    ? table("Fits", ["Tick", "Fit", "Table", "Status", "Started"], page.jobs.map(row))
    : paragraph("quiet", page ? "None yet." : "Loading…"));
  $(focused)?.focus();
  $("older").hidden = !page?.next;
  $("newest").hidden = !state.fitsPage.includes("before=");
  $("compare").hidden = !page?.jobs.length;
});

function advice({ models, best, converged }, named) {
  const list = (some) => new Intl.ListFormat("en").format(some.map(({ job }) => `“${named.get(job)}”`));
  const [left, out] = [false, true].map((isOut) => models.filter((model) => model.out === isOut));
  return [
    out.length && `${list(out)} ${out.length > 1 ? "are" : "is"} out: clearly worse than the first.`,
    !best && converged && left.length > 1 && `These rows cannot part ${list(left)}. Take the simplest, or the one that answers your ` +
      "question; if they lead to different decisions, you need more data.",
  ].filter(Boolean).map((words) => paragraph("", words));
}

function compared({ reply, part }) {
  const named = titles(state.ticked);
  const rows = reply.models.map(({ job, elpd, elpd_diff: difference, dse, weight }) =>
    [named.get(job), fixed(elpd, 1), fixed(difference, 1), fixed(dse, 1), fixed(weight, 2)]);
  const scored = reply.criterion === "backtest" ? "forecasts from the past alone" : "predictions of rows that were left out";
  return [
    part !== null && paragraph("", `In the part ${part} alone:`),
    paragraph(reply.best ? "good" : "doubtful", inPageWords(`Verdict: ${reply.verdict}. ${reply.reason}`)),
    advice(reply, named),
    cautions(reply),
    table("Comparison", ["Fit", "elpd", "Difference", "Its SE", "Weight"], rows, [1, 2, 3, 4]),
    paragraph("quiet", `A higher elpd means better ${scored}.`),
  ];
}

watch(["fitsPage"], listFits);
watch(["ticked"], () => {
  $("ticks").textContent = state.ticked.length ? `${state.ticked.length} ticked` : "";
});
bind("compare-form", "compareForm");
present("comparison", "comparison", "Comparing", compared);
$("older").onclick = () => set({ fitsPage: state.fits.value.next });
$("newest").onclick = () => reset("fitsPage");
onSubmit("compare-form", () => load("comparison", async (signal) => {
  const { ticked, compareForm } = state;
  if (ticked.length < 2) throw new Error("Tick two or more fits of the same rows.");
  const criterion = compareForm.criterion || (ticked.every(({ time }) => time) ? "backtest" : "loo");
  const part = ticked.some(({ size }) => size.parts) ? state.part : null;
  return { part, reply: await ask("compare", signal, { jobs: ticked.map(({ id }) => id), criterion, part }) };
}));
