// The data and the model: all that leads up to a fit.

import { asCurl, ask, discard, upload } from "./api.js";
import { $, action, button, cautions, count, element, figure, onSubmit, paragraph, table } from "./dom.js";
import { EXAMPLES } from "./examples.js";
import { listFits } from "./fits.js";
import { showJob } from "./results.js";

const CHECKED_WHILE_TYPING = 20_000; // Rows; a larger table is checked on request.
const FORMS = {
  formula: ["Formula", "score ~ hours + (1|school)"],
  statements: ["Statements, one on each line", "y ~ Normal(mu, sigma)\nmu ~ Normal(0, 10)\nsigma ~ HalfNormal(5)"],
};
let file, dataset, typing;

const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);

const readFile = action($("data-error"), $("columns"), async (signal, note = "") => {
  if (!file) throw new Error("Choose a file first.");
  if (dataset) discard(dataset.id);
  dataset = undefined;
  for (const id of ["columns", "data-status"]) $(id).replaceChildren();
  try {
    dataset = await upload(file, signal, $("options").value);
  } catch (error) {
    $("reading").open ||= /\w=/.test(error.message);
    throw error;
  } finally {
    modelChanged();
  }
  const { rows, columns } = dataset;
  const described = columns.map(({ name, type, missing, levels, examples, problem, note: told }) =>
    [button(name, () => mention(name)), levels ? `text, ${count(levels, "label")}` : type, missing, problem ?? [...examples, ...(told ? [told] : [])].join(" · ")]);
  $("data-status").textContent = `${file.name}: ${count(rows, "row")}, ${count(columns.length, "column")}. ${note}`;
  $("columns").append(table("Columns", ["Column", "Read as", "Missing", "First values"], described, [2]),
    paragraph("quiet", "Press a column's name to write it into the model."));
  $("reading").open ||= columns.some((column) => column.problem || column.note);
});

function mention(name) {
  const box = $("model");
  const written = /^[\p{L}_][\p{L}\p{N}_]*$/u.test(name) ? name : `\`${name.replaceAll("`", "``")}\``;
  const before = box.value.slice(0, box.selectionStart).trimEnd();
  const joint = /[\p{L}\p{N}_`)]$/u.test(before) ? (before.includes("~") ? " + " : " ~ ") : "";
  box.setRangeText(joint + written, box.selectionStart, box.selectionEnd, "end");
  box.focus({ preventScroll: true });
  modelChanged();
}

function choose(chosen, note) {
  if (!chosen) return;
  file = chosen;
  $("options").value = ""; // What settled one file could misread the next.
  readFile(note);
}

function tryExample({ title, truth, formula, family, table: content }) {
  const values = { kind: "formula", model: formula, family, priors: "", levels: "" };
  for (const [id, value] of Object.entries(values)) $(id).value = value;
  choose(new File([content()], title), truth);
}

function priors() {
  return Object.fromEntries(lines($("priors").value).map((line) => {
    const parts = line.match(/^(.+?)\s*~\s*(.+)$/);
    if (!parts) throw new Error(`Write the prior “${line}” as a term, ~ and a distribution.`);
    return parts.slice(1);
  }));
}

function levels() {
  const blocks = $("levels").value.split(/\n\s*\n/).map(lines).filter((block) => block.length);
  return Object.fromEntries(blocks.map(([column, ...labels]) => [column, labels]));
}

/** Where the service asks for an order, offers the labels to be pressed in turn. None is presumed. */
function askForOrder(error) {
  const [, column] = error.message.match(/"levels": \{"(.*)": \[/) ?? [];
  if (!column) return;
  error.message = error.message.replace(/: "levels": \{.*/, ", under “The order of categories”.");
  $("ordering").open = true;
  const labels = error.message.match(/.* \((.*)\) is unknown/)?.[1].split(", ") ?? [];
  if (labels.length !== dataset?.columns.find(({ name }) => name === column)?.levels) return;
  const earlier = $("levels").value.trim();
  const ordered = [column];
  $("unordered").replaceChildren("Press them from lowest to highest:", ...labels.map((label) => button(label, ({ target }) => {
    ordered.push(label);
    $("levels").value = `${earlier}\n\n${ordered.join("\n")}`.trim();
    target.remove();
    ($("unordered").firstElementChild ?? $("fit")).focus();
    if (ordered.length > labels.length) modelChanged();
  })));
}

function request() {
  const written = lines($("model").value);
  const model = $("kind").value === "statements"
    ? { statements: written }
    : { formula: written.length === 1 ? written[0] : written, family: $("family").value, priors: priors() };
  if (!written.length) throw new Error("Write a model first.");
  if (model.formula && !dataset) throw new Error("A formula needs data: choose a file or an example above.");
  const title = [written[0], model.family && model.family !== "gaussian" ? `(${model.family})` : ""].join(" ");
  const name = $("name").value || [...title.replace(/[\p{C}\p{Z}]+/gu, " ").trim()].slice(0, 200).join("");
  const body = { model, dataset: dataset?.id, missing: $("missing").value, levels: levels(), name };
  $("curl").textContent = asCurl("fit?wait=60", body);
  $("as-curl").hidden = false;
  return body;
}

/** Marks the field at fault, and gives the line with a mark where the message points. */
function locate({ loc: [field, part, index], message }, model) {
  if (field !== "model") return;
  const box = $(part === "priors" ? "priors" : "model");
  box.ariaInvalid = "true";
  if (part === "priors") box.closest("details").open = true;
  const text = index === undefined ? model[part] : model[part]?.[index];
  const position = message.match(/', at position (\d+): /)?.[1];
  if (typeof text !== "string" || !position) return;
  const rest = [...text];
  const before = rest.splice(0, position).join("");
  const [, word, after] = rest.join("").match(/^([\p{L}\p{N}_]+|.?)(.*)$/su);
  return element("pre", {}, before, element("mark", {}, word || " "), after);
}

function showPreview({ rows, dropped_rows: dropped, priors, prior_predictive: simulated, statements, warnings }) {
  const ranges = Object.entries(simulated).map(([name, { quantiles }]) => {
    const values = Object.values(quantiles);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return ` Before seeing them, the model expects ${name} mostly from ${figure(low)} to ${figure(high)}.`;
  });
  const left = dropped.length ? `, and leaves out ${dropped.length} with missing values` : "";
  const whole = element("pre", { tabIndex: 0 }, statements.join("\n"));
  $("preview").replaceChildren(
    paragraph("", `The model uses ${count(rows, "row")}${left}.`, ...ranges),
    ...cautions({ warnings }),
    table("Priors", ["Parameter", "Prior"], Object.entries(priors)),
    element("details", {}, element("summary", {}, "The whole model, as statements"), whole),
  );
}

const submit = action($("model-error"), $("preview"), async (signal, fits) => {
  clearTimeout(typing);
  const body = request();
  try {
    if (fits) {
      // Never abandoned, or a job could run that nobody sees.
      showJob(await ask("fit?wait=0.3", undefined, body)).then(() => listFits());
      listFits();
    } else {
      showPreview(await ask("check", signal, body));
    }
  } catch (error) {
    if (signal.aborted) return;
    $("preview").replaceChildren();
    error.message = error.message.replace('send "missing": "drop"', "choose “leave out” above");
    askForOrder(error);
    error.excerpt = error.faults && locate(error.faults[0], body.model);
    throw error;
  }
});

function modelChanged() {
  const kind = $("kind").value;
  [$("model-label").textContent, $("model").placeholder] = FORMS[kind];
  for (const part of document.querySelectorAll(".for-formula")) part.hidden = kind !== "formula";
  $("model").ariaInvalid = $("priors").ariaInvalid = null;
  for (const id of ["copied", "unordered"]) $(id).replaceChildren();
  submit.abandon();
  clearTimeout(typing);
  if ($("model").value.trim() && (dataset ? dataset.rows <= CHECKED_WHILE_TYPING : kind !== "formula")) {
    $("preview").ariaBusy = "true";
    typing = setTimeout(submit, 500, false);
  } else {
    $("preview").replaceChildren();
    $("as-curl").hidden = true;
  }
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

$("file").onchange = ({ target }) => {
  choose(target.files[0]);
  target.value = ""; // So that the same file can be chosen again once it is mended.
};
document.ondragover = (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
};
document.ondrop = (event) => {
  if (!event.dataTransfer.files.length || event.target === $("new-file")) return;
  event.preventDefault();
  choose(event.dataTransfer.files[0]);
};
$("examples").append(...EXAMPLES.map((example) => button(example.title, () => tryExample(example))));
$("model-form").oninput = modelChanged;
$("model").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("model-form").requestSubmit();
};
$("check").onclick = () => submit(false);
$("copy").onclick = copy;
onSubmit($("reread"), readFile);
onSubmit($("model-form"), () => submit(true));

modelChanged();
listFits();
