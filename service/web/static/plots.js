// Pictures of the open fit.

import { ask, result } from "./api.js";
import { $, element } from "./dom.js";
import { bind, offer, onSubmit, present } from "./forms.js";
import { isOneFit, route, shownJob } from "./results.js";
import { load, set, state, watch } from "./store.js";

let kinds; // The same for every fit.

/** An SVG is sharp on any screen, and is set in the reader's fonts, whatever the script. */
export async function picture(kind, options, signal) {
  const reply = await result(route(`plots/${kind}`, { ...options, format: "svg" }), signal);
  return reply.blob();
}

export function figureOf(blob, about) {
  const src = URL.createObjectURL(blob);
  const image = element("img", { src, alt: about, onload: () => setTimeout(() => URL.revokeObjectURL(src), 600_000) });
  return element("figure", {}, element("figcaption", { ariaHidden: "true" }, about), image);
}

function draw() {
  load("plot", async (signal) => {
    if (!kinds) {
      ({ plots: kinds } = await ask(`jobs/${encodeURIComponent(state.fit)}/plots`, signal));
      offer("plot-kind", Object.keys(kinds));
      $("plot-kind").value = state.plotForm.kind;
    }
    const { kind, ...given } = state.plotForm;
    const { options, about } = kinds[kind];
    for (const field of $("plot-form").querySelectorAll("input")) field.parentElement.hidden = !options.includes(field.name);
    const taken = Object.fromEntries(Object.entries(given).filter(([name]) => options.includes(name)));
    return { about, blob: await picture(kind, taken, signal) };
  });
}

/** The picture that such a fit is most often made for. */
function firstKind({ survival, statements }) {
  return survival ? "survival" : statements.some((line) => /\b(smooth|waves)\(/.test(line) && !shownJob().time) ? "smooths" : "posterior";
}

watch(["shown"], () => {
  if (!isOneFit()) return;
  set({ plotForm: { kind: firstKind(shownJob()) } });
  draw();
});
bind("plot-form", "plotForm");
present("plot", "plot", "Drawing", ({ blob, about }) => figureOf(blob, about));
onSubmit("plot-form", draw);
$("plot-kind").onchange = draw;
