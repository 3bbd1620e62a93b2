// For a fit that knows its time: the forecast, and how well such forecasts did in the past.

import { ask } from "./api.js";
import { $, count, figure, paragraph, table } from "./dom.js";
import { bind, cautions, onSubmit, present } from "./forms.js";
import { figureOf, picture } from "./plots.js";
import { answered, rowsIn } from "./predictions.js";
import { isOneFit, route, shownJob } from "./results.js";
import { load, state, watch } from "./store.js";

const horizon = () => Number(state.timeForm.horizon);

async function forecast(signal) {
  const { future = "" } = state.timeForm;
  const data = future.trim() ? await rowsIn(new Blob([future]), signal) : {};
  // One row stands for every step.
  const given = Object.entries(data).map(([name, cells]) => [name, cells.length === 1 ? cells[0] : cells]);
  const body = { horizon: horizon(), data: Object.fromEntries(given) };
  const reply = await ask(route("predict"), signal, body);
  const options = { horizon: horizon(), future: given.map(([name, cells]) => `${name}:${cells}`) };
  const blob = isOneFit() && await picture("forecast", options, signal).catch(() => null); // The table stands alone.
  return { name: "predict", body, reply, blob };
}

function tested(reply) {
  const share = (value) => `${Math.round(100 * value)}%`;
  const rows = reply.by_horizon.map(({ horizon: steps, rows: scored, mae, crps, coverage }) => [steps, scored, figure(mae), figure(crps), share(coverage)]);
  return [
    paragraph("answer", `Of ${count(reply.rows, "forecast")} made from the past alone, ${share(reply.coverage)} lay inside their ` +
      `${share(reply.prob)} intervals. They missed by ${figure(reply.mae)} on average.`),
    cautions(reply),
    table("Backtest", ["Steps ahead", "Forecasts", "Mean miss", "CRPS", "Inside the interval"], rows, [0, 1, 2, 3, 4]),
  ];
}

watch(["shown"], () => {
  $("time-part").hidden = !shownJob()?.time;
  $("future").parentElement.hidden = !shownJob()?.variables?.length;
  $("future").placeholder = shownJob()?.variables?.join(",") ?? "";
});
bind("time-form", "timeForm");
present("forecast", "forecast", "Forecasting", (found) => [found.blob && figureOf(found.blob, "The series and its forecast."), answered(found).flat()]);
present("backtest", "backtest", "Refitting to the past", tested);
onSubmit("time-form", () => load("forecast", forecast));
$("test").onclick = () => load("backtest", (signal) => ask(route("backtest"), signal, { horizon: horizon() }));
