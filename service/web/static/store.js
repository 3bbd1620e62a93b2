// All that the page knows. Every part of it is drawn from here, and changes only through `set`.

const token = () => crypto.getRandomValues(new Uint32Array(4));
const nothing = () => null;
const form = (fields) => () => ({ ...fields });

/**
 * Each slot has a first value, and may have owners, which stand above it. When an owner changes,
 * the slot starts afresh and its request is abandoned. So nothing outlives what it was about.
 */
const SLOTS = {
  owner: [nothing], // Changes whenever the key does.

  source: [nothing, "owner"], // The name of the table.
  file: [nothing, "source"],
  reading: [form({}), "source"],
  dataset: [nothing, "source"],
  model: [form({ kind: "formula", family: "gaussian", missing: "error" }), "source"],
  levels: [form({}), "source"],
  attempt: [token, "model", "levels", "dataset"], // The seed, and what makes Fit start one job.
  preview: [nothing, "attempt"],
  starting: [nothing, "attempt"],

  fit: [nothing, "owner", "source", "file"], // An id.
  job: [nothing, "fit"],
  canceling: [nothing, "fit"],
  parts: [nothing, "fit"],
  part: [nothing, "fit"],
  shown: [nothing, "fit", "part"], // The job or its part, with its summary.
  headline: [nothing, "shown"],
  download: [nothing, "shown"],
  plotForm: [form({ kind: "posterior" }), "shown"],
  plot: [nothing, "shown"],
  effectsForm: [form({}), "shown"],
  effects: [nothing, "effectsForm"],
  newReading: [form({}), "shown"],
  timeForm: [form({ horizon: "12" }), "shown"],
  forecast: [nothing, "timeForm", "newReading"],
  backtest: [nothing, "timeForm"],
  newRows: [form({}), "shown"],
  predictions: [nothing, "newRows", "newReading"],

  fitsPage: [() => "jobs?limit=20", "owner"],
  fits: [nothing, "owner"],
  ticked: [() => [], "owner"],
  compareForm: [form({}), "owner"],
  comparison: [nothing, "ticked", "compareForm"],
};

const values = Object.fromEntries(Object.entries(SLOTS).map(([name, [first]]) => [name, first()]));
const requests = new Map();
const watchers = [];
let changed = new Set(Object.keys(SLOTS));

export const state = new Proxy(values, { set: () => false });

function change(patch) {
  const now = new Set();
  for (const [name, [first, ...owners]] of Object.entries(SLOTS)) {
    const isOrphan = owners.some((owner) => now.has(owner));
    if (isOrphan) requests.get(name)?.abort();
    const value = name in patch ? patch[name] : isOrphan ? first() : values[name];
    if (value !== values[name] || isOrphan) now.add(name);
    values[name] = value;
  }
  changed = changed.union(now);
  queueMicrotask(notify);
}

export function set(patch) {
  for (const name of Object.keys(patch)) requests.get(name)?.abort();
  change(patch);
}

export const reset = (name) => set({ [name]: SLOTS[name][0]() });

/** Calls `react` once at the start, and after each change of these slots. */
export function watch(names, react) {
  watchers.push([names, react]);
}

export function notify() {
  const seen = changed;
  changed = new Set();
  for (const [names, react] of watchers) if (names.some((name) => seen.has(name))) react();
}

/**
 * Fills a slot with `{ since }` while `work` runs, and then with its `{ value }` or `{ error }`.
 * A newer request abandons it. Work that goes on can `show` the slot meanwhile.
 */
export async function load(name, work, waiting = { since: Date.now() }) {
  set({ [name]: waiting });
  const controller = new AbortController();
  requests.set(name, controller);
  const show = (slot) => controller.signal.aborted || change({ [name]: slot });
  try {
    show({ value: await work(controller.signal, show) });
  } catch (error) {
    show({ error });
  }
}
