// The service's messages in the page's terms, and its numbers as sentences.

import { figure, paragraph } from "./dom.js";
import { state } from "./store.js";

const ADVICE = [
  [/send "missing": "drop"/, "choose “leave out” for rows with missing values"],
  [/: "levels": \{.*\[\.\.\.\]\}/, ", under “Categories”"],
  [/(?:Fit again with|Name it in the request:) "time": "\w+"/, "Choose the column of the time, under “More options”"],
  [/list its two values in 'levels', the success last:/, "choose under “What counts as a success” between"],
  [/(?<=highest) in 'levels'/, " under “Categories”"],
  [/with "nl": true/, "and choose “non-linear” under “More options”"],
  [/send "dates": "none"/, "set dates=none"],
  [/Choose it, as in part=.*/, "Open one of the fits, and choose its “Part” under “Results”."],
  [/\/survival and the survival plot give/, "Fill in the times above: they and the survival plot give"],
  [/(?<=\brows? )([\d, ]+?)((?: and [\d,]+ more)?) \(counting from 0\)/g,
    (_, rows, more) => `${rows.replace(/\d+/g, (row) => Number(row) + 1)}${more} (counting from 1)`],
  [/(?<= )\/(effects|predict|backtest|compare)\b/g, (_, part) => `“${part[0].toUpperCase()}${part.slice(1)}”`],
  [/(?<= )\/(update|query|loo|kfold|ppc|fit|netcdf)\b/g, "the API's /$1"],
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
const doubt = (p) => (Number(p.toFixed(2)) < 0.9 ? " That is too close to call." : "");
export const written = (value) => String(typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(6)) : value);

/** A number to three digits of the range that it is part of. Any other value stays as it is. */
const placed = (value, low, high) =>
  (typeof value === "number" && !Number.isInteger(value) ? String(Number(figure(value, Math.abs(high - low)))) : written(value));

/** To the first digit that is in doubt, and to two digits at least. */
const rounded = (value, sd) => figure(value, Math.min(100 * sd, 10 * Math.abs(value)));

/** What one response's effects are about: which they are, the words, and how to write an average. */
function subject(reply, job, response) {
  const { success, levels } = job.responses[response] ?? {};
  const trials = Object.hasOwn(reply.trials, response); // Its effects are then per trial.
  const own = (each) => each.response === response && [null, success].includes(each.category);
  if (levels && !success) return undefined; // Several categories have no one direction.
  if (!success && !trials) return { own, words: `the mean of ${response}`, at: ({ mean, sd }) => rounded(mean, sd) };
  return {
    own,
    words: success ? `the chance of ${response} = ${success}` : `the rate of ${response}`,
    at: ({ mean, sd }) => `${rounded(100 * mean, 100 * sd)}%`,
  };
}

/** A curve that turns has no one direction, so its course is told. */
function alongNumbers({ variable, contrasts }, { own, words, at }, means) {
  const [low, high] = [means[0], means.at(-1)];
  const where = ({ value }) => placed(value, low.value, high.value);
  const steps = means.slice(1).map((each, place) => Math.sign(each.mean - means[place].mean));
  const ends = contrasts.find((each) => own(each) && each.reference === low.value && each.value === high.value);
  if (!ends || ends.p_positive === null || new Set(steps).size > 1) {
    return `${words[0].toUpperCase()}${words.slice(1)} is ${means.map((each) => `${at(each)} at ${variable} = ${where(each)}`).join(", ")}.`;
  }
  const sure = Math.max(ends.p_positive, 1 - ends.p_positive);
  return `As ${variable} goes from ${where(low)} to ${where(high)}, ${words} ${ends.p_positive >= 0.5 ? "rises" : "falls"} ` +
    `with probability ${chance(sure)}: from ${at(low)} to ${at(high)}.${doubt(sure)}`;
}

function amongLabels({ variable }, { words, at }, means) {
  const [first] = means.toSorted((one, other) => other.p_best - one.p_best);
  const [second] = means.filter((each) => each !== first).sort((one, other) => other.mean - one.mean);
  const rival = means.length === 2 ? `higher than with ${written(second.value)}` : `the highest of the ${means.length}`;
  return `With ${variable} = ${written(first.value)}, ${words} is ${rival} with probability ${chance(first.p_best)}: ` +
    `${at(first)} against ${at(second)}${means.length > 2 ? ` with ${written(second.value)}` : ""}.${doubt(first.p_best)}`;
}

/** Of two labels, or of the ends of a number's usual range. A higher hazard means a shorter time. */
function hazards({ variable, contrasts, times }, response) {
  const own = contrasts.filter((each) => each.response === response);
  const isNumber = own.every(({ value }) => typeof value === "number");
  if (own.length > 1 && !isNumber) return "";
  const { value, reference, median, lower, upper } = own.at(-1);
  const ratio = (number) => rounded(number, (upper - lower) / 4);
  const when = Object.hasOwn(times, response) ? ` at ${response} = ${written(times[response])}` : "";
  const meaning = lower > 1 ? "Events come sooner." : upper < 1 ? "Events come later." : "That is too close to call.";
  return `With ${variable} = ${placed(value, reference, value)}, the hazard${when} is ${ratio(median)} times that with ` +
    `${placed(reference, reference, value)} (95% from ${ratio(lower)} to ${ratio(upper)}). ${meaning}`;
}

function sentence(reply, job, response) {
  if (reply.scale === "hazard_ratio") return hazards(reply, response);
  const about = subject(reply, job, response);
  const means = about ? reply.predictions.filter(about.own) : [];
  // An angle is never higher or lower, and so has no `p_best`.
  if (means.length < 2 || means.some((each) => each.mean === null || each.p_best === null)) return "";
  return (reply.average_slopes.some(about.own) ? alongNumbers : amongLabels)(reply, about, means);
}

/** A model of a quantile has a mean too, but that is no estimate of the data's mean. */
export const quantileCaution = ({ statements }) => statements.some((line) => /~ AsymmetricLaplace\(/.test(line)) &&
  paragraph("doubtful", "These means are those of the asymmetric Laplace distribution, and not the quantile that the coefficients describe.");

/** A reply of /effects in a sentence for each response, or in none where none would be true. */
export function sentences(reply, job) {
  const responses = new Set(reply.converged && !quantileCaution(job) ? reply.contrasts.map(({ response }) => response) : []);
  return [...responses].map((response) => sentence(reply, job, response)).filter(Boolean);
}
