// One job: its progress, then its estimates, plots, downloads and predictions.

import { ask, follow, hasEnded, result, send, upload } from "./api.js";
import { $, action, button, cautions, count, element, figure, fixed, onSubmit, paragraph, save, table } from "./dom.js";

const DOWNLOADS = [
  ["Report", "report", "report.html"],
  ["Summary (CSV)", "summary?format=csv", "summary.csv"],
  ["Draws (CSV)", "draws?format=csv", "draws.csv"],
  ["NetCDF", "netcdf", "fit.nc"],
];
let job, plots;

const address = (route) => `jobs/${job.id}/${route}`;
const band = (each, keys) => keys.map((key) => figure(each[key], each.sd));
const csvCell = (text) => (/[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

function showProgress() {
  const size = `${count(job.size.rows, "row")}, ${count(job.size.draws, "draw")}, seed ${job.seed}`;
  $("job").textContent = job.name ?? job.statements[0];
  $("plan").textContent = `Job ${job.id}: ${size}. ${job.plan ?? ""}`;
  $("statements").textContent = job.statements.join("\n");
  $("running").hidden = hasEnded(job);
  $("stage").textContent = job.progress.stage;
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
  notes.push(job.dropped_rows.length && `Left out for missing values: ${count(job.dropped_rows.length, "row")}.`);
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

/** A first row to predict, from the columns that the model mentions. */
function suggestRow(dataset) {
  const words = new Set(job.statements.join("\n").match(/`[^`]*`|[\p{L}\p{N}_]+/gu));
  const used = (dataset?.columns ?? []).filter(({ name }) =>
    !Object.hasOwn(job.responses, name) && (words.has(name) || words.has(`\`${name}\``)));
  const line = (cell) => used.map((column) => csvCell(String(cell(column) ?? ""))).join(",");
  $("new-rows").value = used.length ? `${line(({ name }) => name)}\n${line(({ examples }) => examples[0])}\n` : "";
}

/** `dataset` is the table that the job was fitted to, if the page knows it. */
export const showJob = action($("results-error"), null, async (signal, started, dataset) => {
  for (const earlier of [draw, predict]) earlier.abandon();
  for (const id of ["verdict", "plot", "predictions"]) $(id).replaceChildren();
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
  suggestRow(dataset);
  $("plot-vars").value = "";
  $("finished").hidden = false;
  if (document.activeElement === $("results-title")) $("results").scrollIntoView();
  draw();
});

const draw = action($("plot-error"), $("plot"), async (signal) => {
  const kind = $("plot-kind").value;
  const takesNames = plots[kind].options.includes("vars");
  const vars = takesNames && $("plot-vars").value.trim();
  $("plot-only").hidden = !takesNames;
  URL.revokeObjectURL($("plot").querySelector("img")?.src);
  const caption = element("figcaption", {}, "Drawing…");
  $("plot").replaceChildren(caption);
  try {
    const reply = await result(address(`plots/${kind}?${new URLSearchParams(vars ? { vars } : {})}`), signal);
    const src = URL.createObjectURL(await reply.blob());
    $("plot").replaceChildren(
      element("figcaption", {}, plots[kind].about), element("img", { src, alt: `The ${kind} plot` }));
  } finally {
    caption.remove();
  }
});

/** The header and rows of one response, with each number as `write` gives it. */
function forecasts(name, rows, write) {
  const labels = Object.keys(rows[0].probabilities ?? {});
  const names = labels.length
    ? labels.map((label) => `P(${name} = ${label})`)
    : [`Mean ${name}`, "95% from", "to", "A new value, 95% from", "to"];
  const numbers = ({ probabilities, expected, predictive }) => (labels.length
    ? labels.flatMap((label) => write(probabilities[label], ["mean"]))
    : [...write(expected, ["mean", "lower", "upper"]), ...write(predictive, ["lower", "upper"])]);
  const notes = ({ flags }) => flags.join(", ").replaceAll("_", " ");
  return [["Row", ...names, "Notes"], rows.map((row, number) => [number, ...numbers(row), notes(row)])];
}

function saveForecasts(name, rows) {
  // Names come only after a word of ours, so no cell can start like a spreadsheet's formula.
  const [header, lines] = forecasts(name, rows, (each, keys) => keys.map((key) => each[key] ?? ""));
  const text = [header, ...lines].map((line) => line.map(String).map(csvCell).join(",")).join("\r\n");
  save(new Blob([text], { type: "text/csv" }), `${job.id}-predictions.csv`);
}

const predict = action($("predict-error"), $("predictions"), async (signal, file, options) => {
  $("predictions").replaceChildren();
  const { id } = await upload(file, signal, options);
  const reply = await (await result(address("predict"), signal, { dataset: id })).json();
  $("predictions").append(...cautions(reply), ...Object.entries(reply.predictions).flatMap(([name, rows]) => {
    const [header, lines] = forecasts(name, rows, band);
    return [
      table(`Predictions of ${name}`, header, lines, [...header.keys()].slice(1, -1)),
      button("Download predictions (CSV)", () => saveForecasts(name, rows)),
    ];
  }));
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
$("new-file").onchange = ({ target }) => {
  if (target.files[0]) predict(target.files[0], $("new-options").value);
  target.value = "";
};
onSubmit($("plot-form"), draw);
onSubmit($("predict-form"), () => predict(new Blob([$("new-rows").value]), $("new-options").value));
