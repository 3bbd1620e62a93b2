// Ties forms and requests in the store to their places on the page.

import { $, element, paragraph } from "./dom.js";
import { set, state, watch } from "./store.js";
import { inPageWords } from "./words.js";

/** A form's named fields are a slot. `also` are the slots that fill its lists of choices. */
export function bind(id, slot, ...also) {
  const fields = () => [...$(id).querySelectorAll("[name]")];
  $(id).addEventListener("input", ({ target }) => {
    if (target.name) set({ [slot]: { ...state[slot], [target.name]: target.value } });
  });
  watch([slot, ...also], () => {
    for (const field of fields()) {
      const value = state[slot][field.name] ?? field.options?.[0]?.value ?? "";
      if (field.value !== value) field.value = value;
    }
  });
}

/** Each choice is its value, or a value and its words. */
export function offer(id, choices) {
  const option = ([value, words = value]) => element("option", { value }, words);
  $(id).replaceChildren(...choices.map((choice) => option([choice].flat())));
}

export function onSubmit(id, handle) {
  $(id).addEventListener("submit", (event) => {
    event.preventDefault();
    handle();
  });
}

function signOfLife(words, since) {
  const clock = element("span", { ariaHidden: "true" });
  const timer = setInterval(() => {
    if (!clock.isConnected) clearInterval(timer);
    clock.textContent = `${Math.round((Date.now() - since) / 1000)} s`;
  }, 1000);
  return paragraph("row quiet", element("progress", { ariaLabel: words }), `${words}…`, clock);
}

export const failure = (error, ...more) =>
  element("div", { className: "error", role: "alert" }, inPageWords(error.message), ...more);

/** Shows a request's slot: a sign of life, its failure, or what `draw` makes of its value. */
export function present(id, slot, words, draw, explain = failure) {
  watch([slot], () => {
    const { since, error, value } = state[slot] ?? {};
    const parts = since ? signOfLife(words, since) : error ? explain(error) : value ? draw(value) : [];
    $(id).replaceChildren(...[parts].flat(2).filter(Boolean));
    $(id).ariaBusy = String(Boolean(since));
  });
}

export function cautions({ converged, warnings = [] }) {
  const alarm = "Not converged: the draws failed their checks. Do not rely on these numbers.";
  return [
    converged === false && paragraph("bad", alarm),
    ...warnings.map(({ message, remedy }) => paragraph("doubtful", inPageWords(`${message} ${remedy}`))),
  ].filter(Boolean);
}
