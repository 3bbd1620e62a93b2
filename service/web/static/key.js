// The API key. It is kept until the tab closes, and all that was seen with it goes with it.

import { $ } from "./dom.js";
import { set } from "./store.js";

export const key = () => sessionStorage.getItem("key");
let answer;

/** Whether a key was given. Requests that fail together share the one dialog. */
export function askForKey(reason) {
  const dialog = $("key-dialog");
  if (dialog.open) return answer;
  $("key-reason").textContent = reason;
  $("forget").hidden = !key();
  dialog.returnValue = $("key").value = "";
  dialog.showModal();
  answer = new Promise((resolve) => dialog.addEventListener("close", () => {
    const [before, choice] = [key(), dialog.returnValue];
    if (choice === "use") sessionStorage.setItem("key", $("key").value.trim());
    if (choice === "forget") sessionStorage.removeItem("key");
    if (before && before !== key()) set({ owner: Symbol() });
    $("change-key").hidden = false;
    resolve(choice === "use");
  }, { once: true }));
  return answer;
}

$("change-key").hidden = !key();
$("change-key").onclick = async () => {
  const hadNone = !key();
  if (await askForKey("Another key shows its own owner's fits.") && hadNone) set({ owner: Symbol() });
};
$("forget").onclick = () => $("key-dialog").close("forget");
$("keep").onclick = () => $("key-dialog").close("");
