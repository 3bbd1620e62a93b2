// What changing a column does to the response: as a sentence, and in tables.

import { ask } from "./api.js";
import { $, band, fixed, paragraph, table } from "./dom.js";
import { bind, cautions, offer, onSubmit, present } from "./forms.js";
import { isOneFit, route, shownJob } from "./results.js";
import { load, state, watch } from "./store.js";
import { quantileCaution, sentences, written } from "./words.js";

const UNASKED_ROWS = 20_000; // A larger fit has its sentence on request.
const SPREAD = ["mean", "sd", "lower", "upper"];
const HEADER = ["Mean", "SD", "95% from", "to"];
const GROUPS = { fitted: "", typical: " in a typical group", new: " over all groups, seen or not" };

const variables = () => shownJob()?.variables ?? [];
const share = (p) => (p > 0.999 ? "> 0.999" : p !== null && p < 0.001 ? "< 0.001" : fixed(p, 3)); // Draws show no certainty.

function said(reply) {
  const held = [
    Object.keys(shownJob().predictors).length > 1 && "This is an average over the fitted rows, which keep their other columns.",
    reply.groups !== "fitted" && `It is taken${GROUPS[reply.groups]}.`,
  ].filter(Boolean);
  const words = sentences(reply, shownJob()).map((each) => paragraph("answer", each));
  return words.length ? [...words, paragraph("quiet", held.join(" "))] : [];
}

function tables(reply) {
  const { variable, scale } = reply;
  const outcome = ({ response, category }) =>
    (category !== null ? `P(${response} = ${category})` : Object.hasOwn(reply.trials, response) ? `${response} per trial` : response);
  const isHazard = scale === "hazard_ratio";
  const row = (each, words, of = "") => [of + outcome(each), words, ...band(each, SPREAD)];
  const change = (each, words, of) => [...row(each, words, isHazard ? of : ""), share(each.p_positive)];
  return [
    said(reply),
    cautions(reply),
    quantileCaution(shownJob()),
    table("Changes", ["Change in", `As ${variable} goes`, ...HEADER, "P(rise)"], [
      ...reply.average_slopes.map((each) => change(each, "one unit more", "log hazard of ")),
      ...reply.contrasts.map((each) => change(each, `${written(each.reference)} to ${written(each.value)}`, "hazard ratio of ")),
    ], [2, 3, 4, 5, 6]),
    paragraph("quiet", `Every fitted row is given each value of ${variable}, and keeps its other columns${GROUPS[reply.groups]}.`),
    reply.predictions.length > 0 && table("Averages", [isHazard ? "Hazard of" : "Average of", `At ${variable}`, ...HEADER, "P(highest)"],
      reply.predictions.map((each) => [...row(each, written(each.value)), share(each.p_best)]), [2, 3, 4, 5, 6]),
  ];
}

watch(["shown"], () => {
  const [variable] = variables();
  offer("variable", variables());
  $("effects-part").hidden = !isOneFit() || !variable;
  if ($("effects-part").hidden || shownJob().size.rows > UNASKED_ROWS || shownJob().time) return;
  // No one has asked, so a fit that has no such answer shows none.
  load("headline", (signal) => ask(route("effects"), signal, { variable }).catch(() => null));
});

bind("effects-form", "effectsForm", "shown");
present("headline", "headline", "Putting it into words", (reply) => {
  const own = reply.warnings.filter(({ code }) => !state.shown.value.summary.warnings.some((each) => each.code === code));
  return said(reply).length ? [said(reply), cautions({ warnings: own })] : [];
});
present("effects", "effects", "Working out the effects", tables);
onSubmit("effects-form", () => {
  const { variable = variables()[0], groups, contrasts } = state.effectsForm;
  load("effects", (signal) => ask(route("effects"), signal, { variable, contrasts, groups: groups || undefined }));
});
