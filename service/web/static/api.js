// The public API. Addresses are relative, so the page also works below a proxy's prefix.

import { $ } from "./dom.js";

const key = () => sessionStorage.getItem("key");
const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));
export const hasEnded = (job) => !["queued", "running"].includes(job.status);

/** Whether a key was given. Requests that fail together share the one dialog. */
function askForKey() {
  const dialog = $("key-dialog");
  if (!dialog.open) {
    $("key-reason").textContent = key()
      ? "That key is unknown or revoked."
      : "Whoever runs the service makes one with “bayesd keys add”. It is kept until you close this tab.";
    dialog.returnValue = $("key").value = "";
    dialog.showModal();
  }
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    if (dialog.returnValue) sessionStorage.setItem("key", $("key").value.trim());
    resolve(Boolean(dialog.returnValue));
  }, { once: true }));
}

/** With a body (an object, or a file) it is a POST. A refusal is thrown, with its `faults`. */
export async function send(path, signal, body, method = body ? "POST" : "GET") {
  const used = key();
  const reply = await fetch(path, {
    signal,
    method,
    headers: used ? { Authorization: `Bearer ${used}` } : {},
    body: body instanceof Blob ? body : JSON.stringify(body),
  }).catch(() => {
    throw new Error("The service does not answer. Is “bayesd serve” still running?");
  });
  if (reply.ok) return reply;
  if (reply.status === 401 && (used !== key() || await askForKey())) return send(path, signal, body, method);
  const problem = await reply.json().catch(() => ({}));
  const faults = problem.errors ?? [{ loc: [], message: `The service answered ${reply.status}.` }];
  throw Object.assign(new Error(faults.map((fault) => fault.message).join("\n")), { faults });
}

export const ask = async (path, signal, body) => (await send(path, signal, body)).json();

/** Asks until the answer is ready; a repeated request joins the same computation. */
export async function result(path, signal, body) {
  for (;;) {
    const reply = await send(path, signal, body);
    if (reply.status !== 202) return reply;
    await pause(reply.headers.get("Retry-After") ?? 1);
  }
}

/** The service deletes it after a day, unless the page has done so. */
export function upload(file, signal, options) {
  const query = new URLSearchParams({ temporary: true });
  for (const [, name, value] of options.matchAll(/([^&=]+)=?([^&]*)/g)) {
    query.append(name.trim(), value.trim());
  }
  return ask(`datasets?${query}`, signal, file);
}

export const discard = (id) => send(`datasets/${id}`, undefined, undefined, "DELETE").catch(() => {});

/** The job after each change, until it has ended. EventSource could not send the key. */
export async function* follow(job, signal) {
  yield job;
  while (!hasEnded(job)) {
    const reply = await send(`jobs/${job.id}/events`, signal);
    const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", part; !(part = await reader.read()).done; ) {
      const lines = (rest + part.value).split("\n");
      rest = lines.pop();
      for (const line of lines) if (line.startsWith("data:")) yield (job = JSON.parse(line.slice(5)));
    }
  }
}

/** For a POSIX shell, in which nothing between single quotes has a meaning. */
export function asCurl(path, body) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const escaped = (text) => text.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const json = JSON.stringify(body, null, 2).replace(/(?!\n)\p{C}/gu, escaped);
  const header = key() ? ' -H "Authorization: Bearer $BAYESD_API_KEY"' : "";
  return `curl ${quoted(new URL(path, document.baseURI).href)}${header} --json ${quoted(json)}`;
}
