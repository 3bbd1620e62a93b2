// The table: choosing it, and showing how it was read.

import { discard } from "./api.js";
import { $, button, count, paragraph, table } from "./dom.js";
import { EXAMPLES } from "./examples.js";
import { onSubmit, present } from "./forms.js";
import { offerOptions, onFile, read } from "./reading.js";
import { load, set, state } from "./store.js";

export const columns = () => state.dataset?.value?.columns ?? [];

function readFile() {
  const { file, reading, dataset } = state;
  if (file && dataset?.value) discard(dataset.value.id);
  if (!file && dataset?.value) return $("file").click(); // A reload keeps the table, but not its file.
  set({ fit: null }); // It was fitted to the table as that was read before.
  return load("dataset", (signal) => {
    if (!file) throw new Error("Choose a file first.");
    // The service deletes it after a day, unless the page has done so.
    return read("datasets", file, { ...reading, temporary: true }, signal);
  });
}

/** A file of the same name is taken to be mended, and keeps its options and model. */
export function choose(file, model) {
  if (state.dataset?.value) discard(state.dataset.value.id);
  const kept = state.source === null ? { model: state.model, reading: state.reading } : {};
  set({ source: file.name, file, dataset: null, ...kept, ...(model && { model, levels: {}, reading: {} }) });
  readFile();
}

function described({ rows, columns: all }) {
  const options = Object.entries(state.reading).filter(([, value]) => value).map((pair) => pair.join("="));
  const truth = EXAMPLES.find(({ title }) => title === state.source)?.truth ?? "";
  const lines = all.map(({ name, type, missing, levels, examples, problem, note }) =>
    [name, levels ? `text, ${count(levels, "label")}` : type, missing, problem ?? [...examples, ...(note ? [note] : [])].join(" · ")]);
  const status = `${state.source}: ${count(rows, "row")}, ${count(all.length, "column")}` +
    `${options.length ? `, read with ${options.join(", ")}` : ""}. ${truth}`;
  return [Object.assign(paragraph("", status), { id: "data-status" }), table("Columns", ["Column", "Read as", "Missing", "First values"], lines, [2])];
}

offerOptions("reading", "reading", "dataset");
present("dataset", "dataset", "Reading the table", described);
onFile("file", choose);
onSubmit("reread", readFile);
$("examples").append(...EXAMPLES.map(({ title, formula, family, table: content }) => button(title, () =>
  choose(new File([content()], title), { kind: "formula", missing: "error", text: formula, family }))));
