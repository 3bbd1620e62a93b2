// Made-up tables with a known truth, the same on every visit.

function generator(seed) {
  const uniform = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  const normal = () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
  return { uniform, normal };
}

function csv(header, rows, row) {
  const random = generator(20240101);
  return [header, ...Array.from({ length: rows }, (_, number) => row(random, number))].join("\n");
}

export const EXAMPLES = [
  {
    title: "Heights",
    truth: "Each kilogram truly adds 0.9 cm.",
    formula: "height ~ weight",
    family: "gaussian",
    table: () => csv("height,weight", 100, ({ normal }) => {
      const weight = 65 + 10 * normal();
      return [(110 + 0.9 * weight + 5 * normal()).toFixed(1), weight.toFixed(1)];
    }),
  },
  {
    title: "Pupils in schools",
    truth: "Each hour truly adds 2 points.",
    formula: "score ~ hours + (1|school)",
    family: "gaussian",
    table: () => csv("score,hours,school", 160, ({ uniform, normal }, number) => {
      const hours = 10 * uniform();
      const score = 55 + [-7, 3, 0, 8, -2, 5, -4, -3][number % 8] + 2 * hours + 6 * normal();
      return [score.toFixed(1), hours.toFixed(1), "ABCDEFGH"[number % 8]];
    }),
  },
  {
    title: "An A/B test",
    truth: "B truly adds 0.5 to the log odds.",
    formula: "bought ~ variant",
    family: "bernoulli",
    table: () => csv("bought,variant", 1000, ({ uniform }, number) => {
      const chance = 1 / (1 + Math.exp(1.5 - 0.5 * (number % 2)));
      return [uniform() < chance ? "yes" : "no", "AB"[number % 2]];
    }),
  },
];
