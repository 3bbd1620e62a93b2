// The model: its request, its check and the start of its job.

import { asCurl, ask, send } from "./api.js";
import { $, count, element, figure, lines, paragraph, table } from "./dom.js";
import { listFits } from "./fits.js";
import { bind, cautions, failure, onSubmit, present } from "./forms.js";
import { load, set, state, watch } from "./store.js";
import { levels } from "./terms.js";

const CHECKED_WHILE_TYPING = 20_000; // Rows; a larger table is checked on request.
const FORMS = {
  formula: ["Formula", "score ~ hours + (1|school)"],
  statements: ["Statements, one on each line", "y ~ Normal(mu, sigma)\nmu ~ Normal(0, 10)\nsigma ~ HalfNormal(5)"],
};
let typing;

const asLabel = (text) => [...text.replace(/[\p{C}\p{Z}]+/gu, " ").trim()].slice(0, 200).join("") || undefined;
const stated = (names, read = String) =>
  Object.fromEntries(names.filter((name) => state.model[name]).map((name) => [name, read(state.model[name])]));

function priors() {
  return Object.fromEntries(lines(state.model.priors).map((line) => {
    const parts = line.match(/^(.+?)\s*~\s*(.+)$/);
    if (!parts) throw new Error(`Write the prior “${line}” as a term, ~ and a distribution.`);
    return parts.slice(1);
  }));
}

function request() {
  const { kind, text, family, missing, name } = state.model;
  const [written, dataset] = [lines(text), state.dataset?.value?.id];
  if (!written.length) throw new Error("Write a model first.");
  if (kind === "formula" && !dataset) throw new Error("A formula needs data: choose a file or an example above.");
  const model = kind === "formula"
    ? { formula: written.length === 1 ? written[0] : written, family, priors: priors(), ...stated(["link"]), ...stated(["nl"], Boolean) }
    : { statements: written };
  const title = [
    kind === "formula" ? written.join("; ") : written[0],
    model.family && family !== "gaussian" && `(${family})`,
    state.model.by && `by ${state.model.by}`,
  ].filter(Boolean).join(" ");
  return {
    model,
    dataset,
    source: dataset && asLabel(state.source),
    missing,
    levels: levels(),
    ...stated(["by", "time", "series"]),
    sampling: { seed: state.attempt[0] >>> 1, ...stated(["seed", "draws", "tune", "target_accept"], Number) },
    name: name || asLabel(title),
  };
}

/** The line at fault, with a mark where the message points. */
function excerpt({ loc: [field, part, index], message }) {
  const position = message.match(/', at position (\d+): /)?.[1];
  if (field !== "model" || !position) return "";
  const text = part === "priors" ? priors()[index] : lines(state.model.text)[index ?? 0];
  if (typeof text !== "string") return "";
  const rest = [...text];
  const before = rest.splice(0, position).join("");
  const [, word, after] = rest.join("").match(/^([\p{L}\p{N}_]+|.?)(.*)$/su);
  return element("pre", {}, before, element("mark", {}, word || " "), after);
}

const explained = (error) => failure(error, error.faults ? excerpt(error.faults[0]) : "");

/** All of them, as the file numbers its lines. */
export function leftOut({ dropped_rows: rows, dropped_lines: inFile = [] }) {
  const listed = inFile.length ? `Lines of the file: ${inFile.join(", ")}.` : `Rows, counted from 1: ${rows.map((row) => row + 1).join(", ")}.`;
  const why = `Left out for missing values or a count of zero: ${count(rows.length, "row")}`;
  return rows.length > 0 && element("details", { open: rows.length <= 30 }, element("summary", {}, why), element("pre", { tabIndex: 0 }, listed));
}

function previewed(reply) {
  const ranges = Object.entries(reply.prior_predictive).map(([name, { quantiles }]) => {
    const values = Object.values(quantiles);
    return ` Before seeing them, the model expects ${name} mostly from ${figure(Math.min(...values))} to ${figure(Math.max(...values))}.`;
  });
  return [
    paragraph("", `The model uses ${count(reply.rows, "row")}.`, ...ranges),
    leftOut(reply),
    cautions(reply),
    table("Priors", ["Parameter", "Prior"], Object.entries(reply.priors)),
    element("details", {}, element("summary", {}, "The whole model, as statements"), element("pre", { tabIndex: 0 }, reply.statements.join("\n"))),
  ];
}

function check() {
  set({ starting: null });
  load("preview", (signal) => ask("check", signal, request()));
}

/** However often it is pressed, one attempt starts one job. */
function fit() {
  clearTimeout(typing);
  if (state.starting?.since) return;
  if (!state.preview?.value) set({ preview: null });
  load("starting", async (signal) => {
    // Never abandoned, or a job could run that nobody sees.
    const headers = { "Idempotency-Key": state.attempt.join("-") };
    const job = await (await send("fit?wait=0.3", undefined, request(), { headers })).json();
    if (!signal.aborted) set({ fit: job.id });
    listFits();
    return job;
  });
}

async function copy() {
  getSelection().selectAllChildren($("curl"));
  try {
    await navigator.clipboard.writeText($("curl").textContent);
    $("copied").textContent = "Copied.";
  } catch { // Over plain HTTP, only localhost has a clipboard.
    $("copied").textContent = "Selected: press Ctrl+C to copy.";
  }
}

watch(["attempt"], () => {
  const { kind, text } = state.model;
  const rows = state.dataset?.value?.rows;
  [$("model-label").textContent, $("model").placeholder] = FORMS[kind];
  for (const part of document.querySelectorAll(".for-formula")) part.hidden = kind !== "formula";
  $("more").open ||= Object.keys(stated(["by", "time", "series", "link", "nl", "seed", "draws", "tune", "target_accept"])).length > 0;
  $("own-priors").open ||= Boolean(state.model.priors);
  $("copied").replaceChildren();
  try {
    $("curl").textContent = asCurl("fit?wait=60", request());
  } catch {
    $("curl").replaceChildren();
  }
  $("as-curl").hidden = !$("curl").textContent;
  clearTimeout(typing);
  if (text?.trim() && (rows ? rows <= CHECKED_WHILE_TYPING : kind !== "formula")) typing = setTimeout(check, 500);
});

watch(["preview", "starting"], () => {
  const { faults: [{ loc = [], message = "" } = {}] = [] } = state.starting?.error ?? state.preview?.error ?? {};
  $("model").ariaInvalid = String(loc[0] === "model" && loc[1] !== "priors");
  $("priors").ariaInvalid = String(loc[1] === "priors");
  $("ordering").open ||= message.includes('"levels"');
  $("more").open ||= /"(time|nl)"/.test(message) || ["by", "time", "series", "sampling"].includes(loc[0]);
});

bind("model-form", "model", "dataset");
present("preview", "preview", "Checking the model", previewed, explained);
present("starting", "starting", "Starting the fit", () => [], explained);
onSubmit("model-form", fit);
$("check").onclick = check;
$("copy").onclick = copy;
$("model").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("model-form").requestSubmit();
};
