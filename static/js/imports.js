// Chosen or dropped files are reviewed in the dialog, one after another.
import { openDialog } from "./dialog.js";
import { $, dismissErrors, on, request, swap, toast } from "./dom.js";
import { refreshAll } from "./live.js";

const overlay = $("#drop-overlay");
const picker = $("#import-files");

async function review(files) {
  for (const file of files) {
    const url = `/automations/import?${new URLSearchParams({ name: file.name })}`;
    const response = await request(url, { method: "POST", body: file }).catch(() => null);
    if (!response?.ok) {
      const message = response ? (await response.json()).message : "It could not be read, or is past 1 MiB.";
      toast(message.includes(file.name) ? message : `${file.name}: ${message}`, { error: true, about: file.name });
      continue;
    }
    dismissErrors();
    dismissErrors(file.name);
    await swap($("#modal"), await response.text(), "innerHTML");
    if (await openDialog()) toast(`Created from ${file.name}.`);
    $("#modal").replaceChildren();
    refreshAll();
  }
}

on("click", "[data-import]", () => picker.click());
picker.addEventListener("change", () => {
  review([...picker.files]);
  picker.value = "";
});

const holdsFiles = (event) => event.dataTransfer.types.includes("Files");

document.addEventListener("dragover", (event) => {
  if (!holdsFiles(event)) return;
  event.preventDefault();
  overlay.hidden = Boolean($("#dialog"));
});
document.addEventListener("dragleave", (event) => {
  if (!event.relatedTarget) overlay.hidden = true;
});
document.addEventListener("drop", (event) => {
  if (!holdsFiles(event)) return;
  event.preventDefault();
  overlay.hidden = true;
  if ($("#dialog")) toast("Finish or cancel the open automation, then drop the file again.", { error: true });
  else review([...event.dataTransfer.files]);
});
