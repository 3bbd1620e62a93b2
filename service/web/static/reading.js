// Sends a file to be read, with the options of one of the two forms that settle how.

import { address, ask } from "./api.js";
import { $, lines } from "./dom.js";
import { bind } from "./forms.js";
import { state, watch } from "./store.js";

const LISTS = ["na", "text", "number"];

/** They stay open while any is set or asked for, so that none acts unseen. */
export function offerOptions(id, slot, outcome) {
  $(id).append($("reading-fields").content.cloneNode(true));
  bind(id, slot);
  watch([slot, outcome], () => {
    const { error, value } = state[outcome] ?? {};
    const notes = [error?.message, ...(value?.columns ?? []).flatMap(({ problem, note }) => [problem, note])];
    $(id).closest("details").open ||= Object.values(state[slot]).some(Boolean) || notes.some((note) => /\w=/.test(note));
  });
}

export async function read(path, file, options, signal) {
  // A browser cannot read a file that has changed since it was chosen.
  const content = await file.arrayBuffer().catch(() => {
    throw new Error("The file has changed on disk. Choose it again; the reading options are kept.");
  });
  const lists = Object.fromEntries(LISTS.map((name) => [name, lines(options[name])]));
  return ask(address(path, { ...options, ...lists }), signal, new Blob([content]));
}

export function onFile(id, take) {
  $(id).onchange = ({ target }) => {
    if (target.files[0]) take(target.files[0]);
    target.value = ""; // So that the same file can be chosen again once it is mended.
  };
}
