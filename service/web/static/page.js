// Starts the page, and keeps what a reload must not lose: the draft, and the open fit's address.

import { ask } from "./api.js";
import { choose } from "./data.js";
import { $ } from "./dom.js";
import "./effects.js";
import "./forecasts.js";
import { predict } from "./predictions.js";
import { load, notify, set, state, watch } from "./store.js";

const DRAFT = ["source", "reading", "model", "levels"];

function addressed() {
  const named = new URLSearchParams(location.hash.slice(1));
  return { fit: named.get("fit"), part: named.get("part") };
}

const { dataset, ...draft } = JSON.parse(sessionStorage.getItem("draft")) ?? {};
set({ ...draft, ...addressed() });
if (dataset) {
  load("dataset", (signal) => ask(`datasets/${dataset}`, signal).catch((error) => {
    throw error.status === 404 ? new Error(`The service no longer holds ${state.source}. Choose it again.`) : error;
  }));
}

watch([...DRAFT, "dataset"], () => {
  if (state.dataset?.since) return;
  const kept = Object.fromEntries(DRAFT.map((name) => [name, state[name]]));
  sessionStorage.setItem("draft", JSON.stringify({ ...kept, dataset: state.dataset?.value?.id }));
});
watch(["fit", "part"], () => {
  const { fit, part } = addressed();
  if (fit === state.fit && part === state.part) return;
  const named = new URLSearchParams(["fit", "part"].filter((name) => state[name] !== null).map((name) => [name, state[name]]));
  history.pushState(null, "", named.size ? `#${named}` : location.pathname);
});
onhashchange = () => set(addressed());

document.ondragover = (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
};
document.ondrop = (event) => {
  const [file] = event.dataTransfer.files;
  if (!file) return;
  event.preventDefault();
  ($("predict-part").contains(event.target) ? predict : choose)(file);
};
notify();
