// Help with writing a model: columns and terms to press, a family, and the order of categories.

import { columns } from "./data.js";
import { $, button, element, paragraph } from "./dom.js";
import { offer } from "./forms.js";
import { set, state, watch } from "./store.js";

const MOST_OFFERED = 60;
const spelt = (name) => (/^[\p{L}_][\p{L}\p{N}_]*$/u.test(name) ? name : `\`${name.replaceAll("`", "``")}\``);
const edit = (fields) => set({ model: { ...state.model, ...fields } });

/** Puts a term at the caret, or after the name that the caret is in, and joins it to both sides. */
function write(term) {
  const box = $("model");
  const { value, selectionStart: start, selectionEnd: end } = box;
  const inName = [...value.matchAll(/`(?:[^`]|``)*`|[\p{L}\p{N}_.]+/gu)]
    .find(({ 0: name, index }) => start === end && index < start && start < index + name.length);
  const [from, to] = inName ? Array(2).fill(inName.index + inName[0].length) : [start, end];
  const [before, after] = [value.slice(0, from), value.slice(to)];
  const sign = (text) => (text.split("\n").at(-1).includes("~") || /^[^\n]*~/.test(after) ? " + " : " ~ ");
  const left = /[\p{L}\p{N}_`)] *$/u.test(before) ? before.trimEnd() + sign(before) : before;
  const right = /^ *[\p{L}\p{N}_`(]/u.test(after) ? sign(left + term) + after.trimStart() : after;
  edit({ text: (box.value = left + term + right) });
  box.setSelectionRange((left + term).length, (left + term).length);
  box.focus();
}

function termsOf({ name, type, labels }) {
  const own = spelt(name);
  if (type === "date") return [`trend(${own})`, `season(${own}, period="week")`, `season(${own}, period="year")`, `ar(${own})`];
  return type === "number" && !labels ? [`s(${own})`] : type === "text" ? [`(1|${own})`] : [];
}

/** The column that the first formula starts with, if one of these signs follows it. */
function response(signs) {
  const text = (state.model.text ?? "").trim();
  const starts = (name) => text.startsWith(name) && signs.includes(text.slice(name.length).trim()[0] ?? "~");
  return state.model.kind === "formula" && columns().find(({ name }) => starts(spelt(name)));
}

/** The response, if it has a success to choose. */
function binary() {
  const column = state.model.family === "bernoulli" && response("~|");
  return column?.labels?.length === 2 ? column : undefined;
}

const isOrdered = ({ name, type, labels }) => type === "text" && labels && (state.model.text ?? "").includes(name);

/** Those orders that are complete and on the page, for columns that still have just these labels. */
export function levels() {
  const fits = ({ name, labels }) => Object.hasOwn(state.levels, name) &&
    labels?.length === state.levels[name].length && labels.every((label) => state.levels[name].includes(label));
  return Object.fromEntries(columns().filter((column) => isOrdered(column) || column === binary()).filter(fits)
    .map(({ name }) => [name, state.levels[name]]));
}

const order = (name, labels) => set({ levels: { ...state.levels, [name]: labels } });

/** The labels are pressed in turn. No order is presumed. */
function ordering({ name, labels }) {
  const chosen = Object.hasOwn(state.levels, name) ? state.levels[name].filter((label) => labels.includes(label)) : [];
  const left = labels.filter((label) => !chosen.includes(label));
  return element("fieldset", { className: "row" },
    element("legend", {}, `${name}: ${left.length ? "press its labels from lowest, or the reference, to highest" : "in this order"}`),
    element("ol", {}, ...chosen.map((label) => element("li", {}, label))),
    ...left.map((label) => button(label, () => order(name, [...chosen, label]))),
    chosen.length ? button("Start again", () => order(name, [])) : "");
}

watch(["dataset"], () => {
  const usable = columns().filter(({ problem }) => !problem);
  const terms = usable.flatMap(termsOf).slice(0, MOST_OFFERED);
  $("names").replaceChildren(...usable.map(({ name }) => button(name, () => write(spelt(name)))));
  $("terms").replaceChildren(...terms.map((term) => button(term, () => write(term))));
  $("more-terms").hidden = !terms.length;
  for (const id of ["by", "time", "series"]) offer(id, [["", "none"], ...usable.map(({ name }) => name)]);
});

watch(["model", "levels", "dataset"], () => {
  const { name: lone, family } = response("~") || {};
  const isOther = family && family !== state.model.family && state.model.family === "gaussian";
  $("suggestion").replaceChildren(...(isOther
    ? [`The values of ${lone} suggest another family.`, button(`Use ${family}`, () => edit({ family }))] : []));

  const { name, labels } = binary() ?? {};
  $("success").parentElement.hidden = !labels;
  if (labels) {
    offer("success", [["", "the usual one"], ...labels]);
    $("success").value = Object.hasOwn(levels(), name) ? levels()[name][1] : "";
    $("success").onchange = ({ target: { value } }) => order(name, value ? [...labels.filter((label) => label !== value), value] : []);
  }

  const place = [...$("orders").children].findIndex((each) => each.contains(document.activeElement));
  const ordered = columns().filter(isOrdered);
  $("orders").replaceChildren(...(ordered.length ? ordered.map(ordering) : [paragraph("quiet", "The model uses no column of labels.")]));
  $("orders").children[place]?.querySelector("button")?.focus();
  $("ordering").open ||= Object.keys(levels()).some((each) => each !== name);
});
