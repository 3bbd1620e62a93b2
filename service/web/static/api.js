// The public API. Addresses are relative, so the page also works below a proxy's prefix.

import { askForKey, key } from "./key.js";

export const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));
export const hasEnded = (job) => !["queued", "running"].includes(job.status);

/** An address with those options that have a value. A list repeats its option. */
export function address(path, options) {
  const pairs = Object.entries(options).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  return `${path}?${new URLSearchParams(pairs.filter(([, value]) => (value ?? "") !== ""))}`;
}

/** With a body (an object, or a file) it is a POST. A refusal is thrown, with its `faults`. */
export async function send(path, signal, body, { method = body ? "POST" : "GET", headers } = {}) {
  const used = key();
  const reply = await fetch(path, {
    signal,
    method,
    headers: { ...headers, ...(used && { Authorization: `Bearer ${used}` }) },
    body: body instanceof Blob ? body : JSON.stringify(body),
  }).catch(() => {
    throw new Error("The service does not answer. Is “bayesd serve” still running?");
  });
  if (reply.ok) return reply;
  const reason = used
    ? "That key is unknown or revoked."
    : "Whoever runs the service makes one with “bayesd keys add”. It is kept until you close this tab.";
  if (reply.status === 401 && (used !== key() || await askForKey(reason))) return send(path, signal, body, { method, headers });
  const problem = await reply.json().catch(() => ({}));
  const faults = problem.errors ?? [{ loc: [], message: `The service answered ${reply.status}.` }];
  throw Object.assign(new Error(faults.map((fault) => fault.message).join("\n")), { faults, status: reply.status });
}

/** Asks until the answer is ready; a repeated request joins the same computation. */
export async function result(path, signal, body) {
  for (;;) {
    const reply = await send(path, signal, body);
    if (reply.status !== 202) return reply;
    await pause(reply.headers.get("Retry-After") ?? 1);
  }
}

export const ask = async (path, signal, body) => (await result(path, signal, body)).json();
export const discard = (id) => send(`datasets/${id}`, undefined, undefined, { method: "DELETE" }).catch(() => {});

/** For a POSIX shell, in which nothing between single quotes has a meaning. */
export function asCurl(path, body) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const escaped = (text) => text.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const json = JSON.stringify(body, null, 2).replace(/(?!\n)\p{C}/gu, escaped);
  const header = key() ? ' -H "Authorization: Bearer $BAYESD_API_KEY"' : "";
  return `curl ${quoted(new URL(path, document.baseURI).href)}${header} --json ${quoted(json)}`;
}
