// One job: its progress, then its estimates, plots and downloads.

import { ask, follow, hasEnded, result, send } from "./api.js";
import { $, action, band, button, cautions, count, element, fixed, onSubmit, paragraph, save, table } from "./dom.js";
import { offerQuestions } from "./questions.js";

const DOWNLOADS = [
  ["Report", "report", "report.html"],
  ["Summary (CSV)", "summary?format=csv", "summary.csv"],
  ["Draws (CSV)", "draws?format=csv", "draws.csv"],
  ["NetCDF", "netcdf", "fit.nc"],
];
let job, plots;

const address = (route) => `jobs/${job.id}/${route}`;

function showProgress() {
  const size = `${count(job.size.rows, "row")}, ${count(job.size.draws, "draw")}, seed ${job.seed}`;
  $("job").textContent = job.name ?? job.statements[0];
  $("plan").textContent = `Job ${job.id}: ${size}. ${job.plan ?? ""}`;
  $("statements").textContent = job.statements.join("\n");
  $("running").hidden = hasEnded(job);
  $("stage").textContent = job.waiting?.message ?? job.progress.stage;
  $("progress").value = job.progress.fraction;
}

function showSummary(summary) {
  // Long runs of group effects go last, where they bury no other estimate.
  const runs = Map.groupBy(Object.entries(summary.parameters), ([name]) => name.split("[")[0]);
  const ordered = [...runs.values()].sort((one, other) => (one.length > 5) - (other.length > 5));
  const rows = ordered.flat().map(([name, each]) =>
    [name, ...band(each, ["mean", "sd", "lower", "upper"]), fixed(each.ess_bulk, 0), fixed(each.r_hat, 3)]);
  const notes = Object.entries(job.responses).map(([name, { success, reference }]) => (success
    ? `The probability is that of ${name} = ${success}.`
    : reference && `The reference is ${name} = ${reference}.`));
  notes.push(...Object.entries(job.responses).map(([name, { censored }]) =>
    censored && `${name} is censored in ${count(censored, "row")}.`));
  notes.push(job.dropped_rows.length && `Left out for missing values or a count of zero: ${count(job.dropped_rows.length, "row")}.`);
  $("verdict").replaceChildren(
    summary.converged ? paragraph("good", "Converged: the draws passed every check.") : "",
    ...cautions(summary),
  );
  $("estimates").replaceChildren(
    table("Estimates", ["Parameter", "Mean", "SD", "95% from", "to", "ESS", "R-hat"], rows, [1, 2, 3, 4, 5, 6]),
    paragraph("quiet", [...notes.filter(Boolean), "ESS is how many independent draws these are worth. " +
      "R-hat is near 1 where the chains agree."].join(" ")),
  );
}

export const showJob = action($("results-error"), null, async (signal, started) => {
  draw.abandon();
  for (const id of ["verdict", "plot"]) $(id).replaceChildren();
  $("finished").hidden = true;
  $("results").hidden = false;
  $("results-title").focus({ preventScroll: true });
  $("results").scrollIntoView();
  for await (job of follow(started, signal)) showProgress();
  if (job.status !== "succeeded") throw new Error(job.error?.detail ?? "The job was canceled.");
  const summary = await (await result(address("summary"), signal)).json();
  if (!plots) {
    ({ plots } = await ask(address("plots"), signal));
    $("plot-kind").append(...Object.keys(plots).map((kind) => element("option", {}, kind)));
    $("plot-kind").value = "posterior";
  }
  showSummary(summary);
  offerQuestions(job);
  $("plot-vars").value = $("plot-x").value = "";
  $("finished").hidden = false;
  if (document.activeElement === $("results-title")) $("results").scrollIntoView();
  draw();
});

const draw = action($("plot-error"), $("plot"), async (signal) => {
  const kind = $("plot-kind").value;
  // An SVG is sharp on any screen, and is set in the reader's fonts, whatever the script.
  const query = new URLSearchParams({ format: "svg" });
  for (const option of ["vars", "x"]) {
    const field = $(`plot-${option}`);
    field.parentElement.hidden = !plots[kind].options.includes(option);
    if (!field.parentElement.hidden && field.value.trim()) query.set(option, field.value.trim());
  }
  URL.revokeObjectURL($("plot").querySelector("img")?.src);
  const caption = element("figcaption", {}, "Drawing…");
  $("plot").replaceChildren(caption);
  try {
    const reply = await result(address(`plots/${kind}?${query}`), signal);
    const src = URL.createObjectURL(await reply.blob());
    $("plot").replaceChildren(
      element("figcaption", {}, plots[kind].about), element("img", { src, alt: `The ${kind} plot` }));
  } finally {
    caption.remove();
  }
});

const cancel = action($("results-error"), null, (signal) => send(address("cancel"), signal, {}));

$("downloads").append(...DOWNLOADS.map(([title, route, name]) => {
  const control = button(title, () => download(`${job.id}-${name}`));
  const download = action($("download-error"), control, async (signal, file) =>
    save(await (await result(address(route), signal)).blob(), file));
  return control;
}));
$("cancel").onclick = () => cancel();
$("plot-kind").onchange = () => draw();
onSubmit($("plot-form"), draw);
