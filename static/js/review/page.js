// Keeps the list of files, the diffs and the comments in step with the live parts of the Changes tab.
import { $, on, request, serialized, toast } from "../dom.js";
import { placeComments, restoreComments } from "./comments.js";
import { reveal, showDiffs } from "./diffs.js";
import { linkAllToEditor } from "./editor.js";
import { markApplied, prepareList } from "./files.js";

let shownVersion = $("#change").dataset.version;

function showFiles() {
  showDiffs(prepareList());
}

const catchUp = serialized(async () => {
  const { version, url } = $("#change").dataset;
  if (version !== shownVersion) {
    const response = await request(`${url}/changes/files`);
    if (!response.ok) return;
    $("#file-list").innerHTML = await response.text();
    shownVersion = version;
    showFiles();
  }
  placeComments();
  restoreComments(reveal);
  linkAllToEditor();
});

on("click", "[data-copies]", async (button) => {
  try {
    await navigator.clipboard.writeText(button.dataset.copies);
    toast("Copied.");
  } catch {
    toast(`The browser did not allow copying. Select it here: ${button.dataset.copies}`, { error: true });
  }
});

showFiles();
catchUp();
document.addEventListener("view-refreshed", catchUp);
document.addEventListener("htmx:after:swap", ({ detail }) => detail.ctx?.request?.action.endsWith("/whereabouts") && markApplied());
