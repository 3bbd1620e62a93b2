// The open fit: its progress, then its verdict, parts, estimates and downloads.

import { address, ask, hasEnded, pause, result, send } from "./api.js";
import { $, band, button, count, fixed, paragraph, save, table } from "./dom.js";
import { listFits } from "./fits.js";
import { cautions, failure, offer, present } from "./forms.js";
import { leftOut } from "./model.js";
import { load, reset, set, state, watch } from "./store.js";
import { inPageWords, titleOf } from "./words.js";

const DOWNLOADS = [
  ["Report", "report", "report.html"],
  ["Summary (CSV)", "summary", "summary.csv", "csv"],
  ["Draws (CSV)", "draws", "draws.csv", "csv"],
  ["NetCDF", "netcdf", "fit.nc"],
];

/** A route of the open fit, or of its chosen part. */
export const route = (name, options) => address(`jobs/${encodeURIComponent(state.fit)}${name && `/${name}`}`, { ...options, part: state.part });
export const shownJob = () => state.shown?.value?.job;
export const isOneFit = () => Boolean(shownJob()) && !shownJob().size.parts;

export function download(path, name, body) {
  const title = [titleOf(state.job.value), state.part, name].filter(Boolean).join(" ");
  load("download", async (signal) => save(await (await result(path, signal, body)).blob(), title));
}

/** While the service is away it says so, and goes on asking. */
async function follow(signal, show) {
  const path = `jobs/${encodeURIComponent(state.fit)}?wait=0.5`;
  let job;
  while (!signal.aborted && !(job && hasEnded(job))) {
    try {
      job = await ask(path, signal);
      if (!hasEnded(job)) show({ value: job });
    } catch (error) {
      if (error.status < 500) throw error;
      show({ value: job, error: new Error(`${error.message} The fit's status is unknown; trying again.`) });
      await pause(1);
    }
  }
  return job;
}

function drawJob() {
  const { value: job, error, since } = state.job ?? {};
  const isRunning = Boolean(since || (job && !error && !hasEnded(job)));
  const ending = job?.status === "canceled" ? { message: "The fit was canceled." } : job?.error && { message: job.error.detail };
  $("job").textContent = job ? [titleOf(job), job.source && `fitted to ${job.source}`, state.part !== null && `part ${state.part}`].filter(Boolean).join(", ") : "";
  $("running").hidden = !isRunning;
  $("stage").textContent = job?.waiting?.message ?? job?.progress.stage ?? "opening";
  if (job?.progress.fraction) $("progress").value = job.progress.fraction;
  else $("progress").removeAttribute("value");
  $("results-error").replaceChildren(...[error ?? ending].filter(Boolean).map((each) => failure(each)));
  const told = shownJob() ?? job;
  $("how").hidden = !told;
  $("plan").textContent = told ? `${count(told.size.rows, "row")}, ${count(told.size.draws, "draw")}, seed ${told.seed}. ${told.plan ?? ""} Its id is ${told.id}.` : "";
  $("statements").textContent = told?.statements.join("\n") ?? "";
}

function estimates({ job, summary }) {
  // Long runs of group effects go last, where they bury no other estimate.
  const runs = Map.groupBy(Object.entries(summary.parameters), ([name]) => name.split("[")[0]);
  const ordered = [...runs.values()].sort((one, other) => (one.length > 5) - (other.length > 5));
  const rows = ordered.flat().map(([name, each]) =>
    [name, ...band(each, ["mean", "sd", "lower", "upper"]), fixed(each.ess_bulk, 0), fixed(each.r_hat, 3)]);
  const notes = Object.entries(job.responses).flatMap(([name, { success, reference, censored }]) => [
    success ? `The probability is that of ${name} = ${success}.` : reference && `The reference is ${name} = ${reference}.`,
    censored && `${name} is censored in ${count(censored, "row")}.`,
  ]);
  return [
    table("Estimates", ["Parameter", "Mean", "SD", "95% from", "to", "ESS", "R-hat"], rows, [1, 2, 3, 4, 5, 6]),
    paragraph("quiet", [...notes.filter(Boolean), "ESS is how many independent draws these are worth. R-hat is near 1 where the chains agree."].join(" ")),
  ];
}

/** Those that need a look come first, so that no limit on rows hides them. */
function byPart({ summary: { parts } }) {
  const all = Object.entries(parts).sort(([, one], [, other]) => one.converged - other.converged);
  const names = [...new Set(all.flatMap(([, { parameters }]) => Object.keys(parameters)))].slice(0, 6);
  const cell = (each) => (each ? band(each, ["mean", "sd"]).join(" ± ") : "–");
  const status = ({ error, converged, warnings }) => (error ? inPageWords(error.detail)
    : [converged ? "converged" : "not converged", ...warnings.map(({ code }) => code.replaceAll("_", " "))].join(", "));
  const rows = all.map(([label, own]) =>
    [own.error ? label : button(label, () => set({ part: label })), status(own), ...names.map((name) => cell(own.parameters[name]))]);
  return [
    table("Parts", ["Part", "Status", ...names], rows, names.map((_, place) => place + 2)),
    paragraph("quiet", "Each part was fitted apart; these are means ± SDs. Choose one for its plots and effects."),
  ];
}

/** One part's trouble says nothing against the others. */
function verdict({ summary: { converged, warnings, parts } }) {
  if (converged) return [paragraph("good", "Converged: the draws passed every check."), cautions({ warnings })];
  if (!parts) return cautions({ converged, warnings });
  const all = Object.values(parts);
  const tally = `${all.filter((part) => part.converged).length} of ${count(all.length, "part")} converged. Do not rely on the rest.`;
  return [paragraph("bad", tally), cautions({ warnings })];
}

watch(["fit"], () => {
  $("results").hidden = !state.fit;
  if (!state.fit) return;
  $("results-title").focus();
  load("job", follow);
});

watch(["job", "part"], () => {
  const job = state.job?.value;
  if (job?.status !== "succeeded" || state.shown) return;
  load("shown", async (signal) => {
    const [own, summary] = await Promise.all([state.part === null ? job : ask(route(""), signal), ask(route("summary"), signal)]);
    if (job.size.parts && !state.parts) {
      const { parts } = summary.parts ? summary : await ask(`jobs/${encodeURIComponent(job.id)}/summary`, signal);
      set({ parts: Object.keys(parts).filter((label) => !parts[label].error) });
    }
    return { job: own, summary };
  });
});

watch(["job"], () => {
  const job = state.job?.value;
  if (!job || !hasEnded(job)) return;
  listFits();
  // Fit may then be pressed for another try.
  if (job.status !== "succeeded" && job.id === state.starting?.value?.id) reset("attempt");
});

watch(["job", "shown"], drawJob);
watch(["parts", "part"], () => {
  $("part").parentElement.hidden = !state.job?.value?.size.parts && state.part === null;
  offer("part", [["", "all parts"], ...(state.parts ?? [state.part ?? []].flat())]);
  $("part").value = state.part ?? "";
});
watch(["shown"], () => {
  $("finished").hidden = !shownJob();
  for (const part of document.querySelectorAll(".for-one")) part.hidden = !isOneFit();
  if (shownJob() && document.activeElement === $("results-title")) $("results").scrollIntoView();
});

present("verdict", "shown", "Summarising", verdict);
watch(["shown"], () => {
  const shown = state.shown?.value;
  $("estimates").replaceChildren(...(shown ? [...(shown.summary.parts ? byPart : estimates)(shown), leftOut(shown.job) || ""] : []));
});
present("canceling", "canceling", "Canceling", () => []);
present("download", "download", "Preparing the download", () => []);

$("downloads").append(...DOWNLOADS.map(([title, name, file, format]) =>
  Object.assign(button(title, () => download(route(name, { format }), file)), { className: name === "summary" ? "" : "for-one" })));
$("part").onchange = ({ target }) => set({ part: target.value || null });
$("cancel").onclick = () => load("canceling", (signal) => send(`jobs/${encodeURIComponent(state.fit)}/cancel`, signal, {}));
