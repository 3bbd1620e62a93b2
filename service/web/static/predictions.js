// New rows: their predictions and survival curves.

import { ask } from "./api.js";
import { $, MOST_ROWS, band, button, figure, paragraph, table } from "./dom.js";
import { bind, cautions, onSubmit, present } from "./forms.js";
import { offerOptions, onFile, read } from "./reading.js";
import { download, route, shownJob } from "./results.js";
import { load, set, state, watch } from "./store.js";
import { quantileCaution } from "./words.js";

const csvCell = (text) => (/[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
const notes = ({ flags }) => flags.join(", ").replaceAll("_", " ");

/** Each row stands beside the values from which it was predicted, or else has its number. */
function beside(title, data, header, rows) {
  const used = Object.keys(data).filter((column) => Object.hasOwn(shownJob().predictors, column));
  const cell = (cells, number) => String((Array.isArray(cells) ? cells[number] : cells) ?? ""); // A lone value is every row's.
  const known = (number) => (used.length ? used.map((column) => cell(data[column], number)) : [number + 1]);
  const titles = [...(used.length ? used : ["Row"]), ...header, "Notes"];
  const lines = rows.map((cells, number) => (number < MOST_ROWS ? [...known(number), ...cells()] : []));
  return table(title, titles, lines, [...titles.keys()].slice(used.length || 1, -1));
}

function predicted(name, rows, data) {
  const labels = Object.keys(rows.find((row) => row.probabilities)?.probabilities ?? {});
  const header = labels.length
    ? labels.map((label) => `P(${name} = ${label})`)
    : [`Mean ${name}`, "Mean from", "Mean to", "A new value from", "A new value to"];
  const numbers = ({ probabilities, expected, predictive }) => (labels.length
    ? labels.map((label) => figure(probabilities?.[label].mean ?? null, probabilities?.[label].sd))
    : [...band(expected, ["mean", "lower", "upper"]), ...band(predictive, ["lower", "upper"])]);
  return beside(`Predictions of ${name}`, data, header, rows.map((row) => () => [...numbers(row), notes(row)]));
}

function survived(name, curves, times, data) {
  const chances = ({ mean, lower, upper }) => times.map((_, at) => `${figure(mean[at], 0.1)} (${figure(lower[at], 0.1)} to ${figure(upper[at], 0.1)})`);
  const header = [...times.map((time) => `P(beyond ${time})`), "Median time"];
  return beside(`Survival of ${name}`, data, header, curves.map((curve) => () =>
    [...chances(curve.survival), band(curve.median_time, ["median"])[0], notes(curve)]));
}

/** A reply of /predict or /survival, with a button that downloads the same as a table. */
export function answered({ name, body, reply }) {
  const data = { ...body.data, ...reply.rows };
  const hasIntervals = reply.curves || Object.values(reply.predictions).some((rows) => !rows.some((row) => row.probabilities));
  return [
    cautions(reply),
    quantileCaution(shownJob()),
    Object.entries(reply.predictions ?? {}).map(([response, rows]) => predicted(response, rows, data)),
    Object.entries(reply.curves ?? {}).map(([response, curves]) => survived(response, curves, reply.times, data)),
    hasIntervals && paragraph("quiet", "Intervals hold 95% of the probability."),
    button(`Download ${body.horizon ? "the forecast" : "predictions"} (CSV)`, () => download(route(name, { format: "csv" }), "predictions.csv", body)),
  ];
}

/** The rows are sent with the question and never stored, so a read-only key will do. */
export async function rowsIn(file, signal) {
  const { data, columns } = await read("datasets/read", file, state.newReading, signal);
  const faulty = columns.find(({ name, problem }) => problem && Object.hasOwn(shownJob().predictors, name));
  if (faulty) throw new Error(faulty.problem);
  return data;
}

export function predict(file) {
  const { rows = "", given = "", times = "" } = state.newRows;
  load("predictions", async (signal) => {
    const data = file || rows.trim() ? await rowsIn(file ?? new Blob([rows]), signal) : {};
    const asked = times.trim() ? times.trim().split(/\s+/).map(Number) : [];
    if (asked.some(Number.isNaN)) throw new Error("Write the times as numbers such as 1.5, with spaces between them.");
    const [name, body] = asked.length ? ["survival", { data, times: asked }] : ["predict", { data, given: given ? [given] : [] }];
    return { name, body, reply: await ask(route(name), signal, body) };
  });
}

watch(["shown"], () => {
  const { predictors = {}, survival = false, responses = {} } = shownJob() ?? {};
  const line = (cells) => `${cells.map(String).map(csvCell).join(",")}\n`;
  const names = Object.keys(predictors);
  $("new-rows").parentElement.hidden = !names.length;
  $("times").parentElement.hidden = !survival;
  $("given").replaceChildren(new Option("no response", ""), ...Object.keys(responses).map((name) => new Option(name, name)));
  if (names.length) set({ newRows: { rows: line(names) + line(Object.values(predictors)) } });
});

bind("new-fields", "newRows", "shown");
offerOptions("new-reading", "newReading", "predictions");
present("predictions", "predictions", "Predicting", answered);
onFile("new-file", predict);
onSubmit("predict-form", () => predict());
