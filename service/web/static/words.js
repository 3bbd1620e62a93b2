// The service's messages in the page's terms, and its numbers as sentences.

import { figure } from "./dom.js";
import { state } from "./store.js";

const ADVICE = [
  [/send "missing": "drop"/, "choose “leave out” for rows with missing values"],
  [/: "levels": \{.*\[\.\.\.\]\}/, ", under “Categories”"],
  [/(?:Fit again with|Name it in the request:) "time": "\w+"/, "Choose the column of the time, under “More options”"],
];

export const titleOf = (job) => job.name ?? `fit ${job.id.slice(0, 8)}`;

/** Fits go by their names, and by the start of their ids too where two share one. */
export function titles(jobs) {
  const repeats = (job) => job.name && jobs.some((other) => other.id !== job.id && other.name === job.name);
  return new Map(jobs.map((job) => [job.id, repeats(job) ? `${job.name} (${job.id.slice(0, 8)})` : titleOf(job)]));
}

export function inPageWords(text) {
  const known = titles(state.ticked.length ? state.ticked : [state.job?.value].filter(Boolean));
  const named = text.replace(/\b[0-9a-f]{32}\b/g, (id) => (known.has(id) ? `“${known.get(id)}”` : id));
  return ADVICE.reduce((words, [api, page]) => words.replace(api, page), named);
}

// A few thousand draws cannot show that anything is certain.
const chance = (p) => (p >= 0.995 ? "over 0.99" : p.toFixed(2));
export const written = (value) => String(typeof value === "number" ? Number(value.toPrecision(6)) : value);

/** What a reply of /effects is about, for one response: the words, and how to write its numbers. */
function subject(reply, job) {
  const [{ response }] = reply.predictions;
  const { success, levels } = job.responses[response] ?? {};
  const trials = reply.trials?.[response];
  const own = (each) => each.response === response && [null, success].includes(each.category);
  if (levels && !success) return undefined; // Several categories have no one direction.
  if (!success && !trials) return { own, words: `the mean of ${response}`, write: figure };
  return {
    own,
    words: success ? `the chance of ${response} = ${success}` : `the rate of ${response}`,
    write: (value, spread) => `${figure(100 * value / (trials ?? 1), 1000 * spread / (trials ?? 1))}%`,
    isShare: true,
  };
}

/** The answer in a sentence, or nothing if no sentence would be true. */
export function sentence(reply, job) {
  const about = reply.converged && reply.predictions.length > 1 && subject(reply, job);
  const means = about ? reply.predictions.filter(about.own) : [];
  if (means.length < 2 || means.some(({ mean }) => mean === null) || reply.scale !== "difference") return "";
  const { variable } = reply;
  const at = (each) => about.write(each.mean, each.sd);
  if (reply.average_slopes.some(about.own)) {
    const [low, high] = [means[0], means.at(-1)];
    const steps = means.slice(1).map((each, place) => Math.sign(each.mean - means[place].mean));
    const course = means.map((each) => `${at(each)} at ${written(each.value)}`).join(", ");
    const ends = reply.contrasts.find((each) => about.own(each) && each.reference === low.value && each.value === high.value);
    if (!ends || new Set(steps).size > 1) return `As ${variable} rises, ${about.words} is ${course}.`;
    const rises = ends.p_positive >= 0.5;
    return `As ${variable} goes from ${written(low.value)} to ${written(high.value)}, ${about.words} ${rises ? "rises" : "falls"} ` +
      `with probability ${chance(rises ? ends.p_positive : 1 - ends.p_positive)}: from ${at(low)} to ${at(high)}.`;
  }
  if (means.some(({ p_best: best }) => best === null)) return "";
  const [first, second] = means.toSorted((one, other) => other.p_best - one.p_best);
  const rival = means.length === 2 ? `higher than with ${written(second.value)}` : `the highest of the ${means.length}`;
  const doubt = first.p_best < 0.8 ? " That is too close to call." : "";
  return `With ${variable} = ${written(first.value)}, ${about.words} is ${rival} with probability ${chance(first.p_best)}: ` +
    `${at(first)} against ${at(second)}${means.length > 2 ? ` with ${written(second.value)}` : ""}.${doubt}`;
}
