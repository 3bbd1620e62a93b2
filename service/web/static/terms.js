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

/** The column that stands alone on the left of the first formula, if one does. */
function response() {
  const left = (state.model.text ?? "").split("~")[0].trim();
  return state.model.kind === "formula" && columns().find(({ name }) => spelt(name) === left);
}

/** Those orders that are complete, for columns that still have just these labels. */
export function levels() {
  const fits = ({ name, labels }) => Object.hasOwn(state.levels, name) &&
    labels?.length === state.levels[name].length && labels.every((label) => state.levels[name].includes(label));
  return Object.fromEntries(columns().filter(fits).map(({ name }) => [name, state.levels[name]]));
}

const order = (name, labels) => set({ levels: { ...state.levels, [name]: labels } });
const isUsed = ({ name }) => (state.model.text ?? "").includes(name);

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
  const { name, family, labels } = response() || {};
  const isOther = family && family !== state.model.family && state.model.family === "gaussian";
  $("suggestion").replaceChildren(...(isOther
    ? [`The values of ${name} suggest another family.`, button(`Use ${family}`, () => edit({ family }))] : []));

  const hasSuccess = state.model.family === "bernoulli" && labels?.length === 2;
  $("success").parentElement.hidden = !hasSuccess;
  if (hasSuccess) {
    offer("success", [["", "the usual one"], ...labels]);
    $("success").value = Object.hasOwn(levels(), name) ? levels()[name][1] : "";
    $("success").onchange = ({ target: { value } }) => order(name, value ? [...labels.filter((label) => label !== value), value] : []);
  }

  const place = [...$("orders").children].findIndex((each) => each.contains(document.activeElement));
  const ordered = columns().filter((column) => column.type === "text" && column.labels && isUsed(column));
  $("orders").replaceChildren(...(ordered.length ? ordered.map(ordering) : [paragraph("quiet", "The model uses no column of labels.")]));
  $("orders").children[place]?.querySelector("button")?.focus();
  $("ordering").open ||= Object.keys(levels()).some((each) => !hasSuccess || each !== name);
});
