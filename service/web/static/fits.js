// Recent fits, to open or to compare.

import { ask, result } from "./api.js";
import { $, action, button, cautions, element, fixed, onSubmit, paragraph, table } from "./dom.js";
import { showJob } from "./results.js";

const ticked = () => new FormData($("compare-form")).getAll("job");
const titleOf = (job) => job.name ?? job.id.slice(0, 8);

async function open(job) {
  await showJob(job);
  if (job.converged === null) listFits();
}

export const listFits = action($("fits-error"), null, async (signal) => {
  const { jobs } = await ask("jobs?limit=20", signal);
  const kept = ticked();
  const rows = jobs.map((job) => [
    element("input", {
      type: "checkbox",
      name: "job",
      value: job.id,
      checked: kept.includes(job.id),
      disabled: job.status !== "succeeded",
      ariaLabel: `Compare ${titleOf(job)}`,
    }),
    button(titleOf(job), () => open(job)),
    job.converged === false ? "not converged" : job.status,
    new Date(job.created_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
  ]);
  const listed = table("Fits", ["Compare", "Fit", "Status", "Started"], rows);
  $("fits").replaceChildren(jobs.length ? listed : paragraph("quiet", "None yet."));
  $("compare").hidden = jobs.length < 2;
});

const compare = action($("fits-error"), $("compare"), async (signal) => {
  $("comparison").replaceChildren();
  if (ticked().length < 2) throw new Error("Tick two or more fits of the same rows.");
  const reply = await (await result("compare", signal, { jobs: ticked() })).json();
  const names = reply.models.map(({ name }) => name);
  const titles = new Map(reply.models.map(({ job, name }) =>
    [job, name && names.indexOf(name) === names.lastIndexOf(name) ? name : `${name ?? ""} ${job.slice(0, 8)}`.trim()]));
  const verdict = `Verdict: ${reply.verdict}. ${reply.reason}`
    .replace(/\w+/g, (word) => (titles.has(word) ? `“${titles.get(word)}”` : word));
  const rows = reply.models.map(({ job, elpd, elpd_diff: difference, dse, weight }) =>
    [titles.get(job), fixed(elpd, 1), fixed(difference, 1), fixed(dse, 1), fixed(weight, 2)]);
  $("comparison").append(
    paragraph(reply.best ? "good" : "doubtful", verdict),
    ...cautions(reply),
    table("Comparison", ["Fit", "elpd", "Difference", "Its SE", "Weight"], rows, [1, 2, 3, 4]),
    paragraph("quiet", "A higher elpd means better predictions of rows that were left out, one at a time."),
  );
});

onSubmit($("compare-form"), compare);
