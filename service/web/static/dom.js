// Everything shown is built here, from text nodes, so that no name or label becomes markup.

export const MOST_ROWS = 500;

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const paragraph = (className, ...children) => element("p", { className }, ...children);
export const button = (text, onclick) => element("button", { type: "button", onclick }, text);
export const lines = (text = "") => text.split("\n").map((line) => line.trim()).filter(Boolean);
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const fixed = (value, decimals) => (value === null ? "–" : value.toFixed(decimals));

/** To three digits of its own uncertainty, and so as precisely as it is known. */
export function figure(value, spread) {
  if (value === null) return "–";
  if (Array.isArray(value)) return value.map((each) => figure(each)).join(", ");
  const magnitude = (number) => Math.floor(Math.log10(Math.abs(number) || 1));
  const decimals = 2 - magnitude(spread || value);
  if (decimals <= 7 && Math.abs(value) < 1e12) return value.toFixed(Math.max(decimals, 0));
  return value.toExponential(Math.min(15, Math.max(2, decimals + magnitude(value || spread))));
}

/** Where the tail is too heavy for a mean, the median is shown in its place. */
export function band(each, keys) {
  if (each.mean !== null || (each.median ?? null) === null) return keys.map((key) => figure(each[key], each.sd));
  const spread = (each.upper - each.lower) / 4;
  return keys.map((key) => (key === "mean" ? `median ${figure(each.median, spread)}` : figure(each[key], spread)));
}

/** `numeric` lists the columns that are aligned to the right. */
export function table(title, header, rows, numeric = []) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell, place) =>
    element(tag, { className: numeric.includes(place) ? "number" : "" }, cell)));
  const body = element("tbody", {}, ...rows.slice(0, MOST_ROWS).map((row) => line("td", row)));
  const whole = element("table", { ariaLabel: title }, element("thead", {}, line("th", header)), body);
  const note = rows.length > MOST_ROWS ? `The first ${MOST_ROWS} of ${count(rows.length, "row")}.` : "";
  return element("div", {}, element("div", { className: "table", tabIndex: 0 }, whole), note && paragraph("quiet", note));
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
