// What a finished fit is asked: the effect of a column, and predictions for new rows.

import { ask, discard, result, upload } from "./api.js";
import { $, MOST_ROWS, action, band, button, cautions, element, fixed, onSubmit, paragraph, save, table } from "./dom.js";

const SPREAD = ["mean", "sd", "lower", "upper"];
let job;

const csvCell = (text) => (/[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
const put = async (route, signal, body) => (await result(`jobs/${job.id}/${route}`, signal, body)).json();

/** Clears the answers, and suggests questions from the columns that the model uses. */
export function offerQuestions(finished) {
  job = finished;
  for (const earlier of [effects, predict]) earlier.abandon();
  for (const id of ["effects", "predictions"]) $(id).replaceChildren();
  const names = Object.keys(job.predictors);
  const line = (cells) => `${cells.map(String).map(csvCell).join(",")}\n`;
  $("new-rows").value = names.length ? line(names) + line(Object.values(job.predictors)) : "";
  $("predictors").replaceChildren(...names.map((name) => element("option", { value: name })));
  $("variable").value = names[0] ?? "";
}

const effects = action($("effects-error"), $("effects"), async (signal) => {
  $("effects").replaceChildren();
  const variable = $("variable").value;
  const reply = await put("effects", signal, { variable });
  const shown = (value) => String(typeof value === "number" ? Number(value.toPrecision(6)) : value);
  const row = (each, words) =>
    [each.category === null ? each.response : `P(${each.response} = ${each.category})`, words, ...band(each, SPREAD)];
  const change = (each, words) => [...row(each, words), fixed(each.p_positive, 3)];
  const header = ["Mean", "SD", "95% from", "to"];
  $("effects").append(
    ...cautions(reply),
    table("Changes", ["Change in", `As ${variable} goes`, ...header, "P(rise)"], [
      ...reply.average_slopes.map((each) => change(each, "one unit more")),
      ...reply.contrasts.map((each) => change(each, `${shown(each.reference)} to ${shown(each.value)}`)),
    ], [2, 3, 4, 5, 6]),
    paragraph("quiet", `Every fitted row is given each value of ${variable}, and keeps its other columns.`),
    table("Averages", ["Average of", `At ${variable}`, ...header],
      reply.predictions.map((each) => row(each, shown(each.value))), [2, 3, 4, 5]),
  );
});

/** The header and rows of one response, with each number as `write` gives it. */
function forecasts(name, rows, write) {
  const labels = Object.keys(rows[0].probabilities ?? {});
  const names = labels.length
    ? labels.map((label) => `P(${label})`)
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

/** The reply, and the first of the new rows as the service read them. */
async function predicted(dataset, signal) {
  try {
    const reply = await put("predict", signal, { dataset });
    return [reply, (await ask(`datasets/${dataset}/rows?limit=${MOST_ROWS}`, signal)).data];
  } finally {
    discard(dataset);
  }
}

/** Each row is shown by the values from which it was predicted. With none, it has its number. */
function forecastTable(name, rows, data) {
  const [header, lines] = forecasts(name, rows, band);
  const used = Object.keys(data).filter((column) => Object.hasOwn(job.predictors, column));
  const cell = (cells, number) => String((Array.isArray(cells) ? cells[number] : cells) ?? "");
  const known = ([first, ...rest], cells) => [...(used.length ? cells : [first]), ...rest];
  const titles = known(header, used);
  const shown = lines.map((line, number) => known(line, used.map((column) => cell(data[column], number))));
  return table(`Predictions of ${name}`, titles, shown, [...titles.keys()].slice(used.length || 1, -1));
}

const predict = action($("predict-error"), $("predictions"), async (signal, file, options) => {
  $("predictions").replaceChildren();
  const [reply, data] = await predicted((await upload(file, signal, options)).id, signal);
  $("predictions").append(...cautions(reply), ...Object.entries(reply.predictions).flatMap(([name, rows]) => [
    rows[0].probabilities ? paragraph("quiet", `The probability of each value of ${name}:`) : "",
    forecastTable(name, rows, data),
    button("Download predictions (CSV)", () => saveForecasts(name, rows)),
  ]));
});

$("new-file").onchange = ({ target }) => {
  if (target.files[0]) predict(target.files[0], $("new-options").value);
  target.value = "";
};
onSubmit($("effects-form"), effects);
onSubmit($("predict-form"), () => predict(new Blob([$("new-rows").value]), $("new-options").value));
