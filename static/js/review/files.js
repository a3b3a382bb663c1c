// The list of changed files: filtering it, and choosing some to apply.
import { $, $$, on } from "../dom.js";

const STATUSES = ["added", "modified", "renamed", "deleted"];
let files = [];

/** Give each row its checkbox and its status, and return what the rows say of their files. */
export function prepareList() {
  const chosen = new Set(files.filter(({ box }) => box.checked).map(({ id }) => id));
  files = $$("#file-list > li").map((row) => {
    const link = row.firstElementChild;
    const [id, path] = [link.getAttribute("href").replace("#file-", ""), link.textContent];
    const status = STATUSES.find((each) => row.classList.contains(each));
    const box = Object.assign(document.createElement("input"), { type: "checkbox", name: "file_ids[]", value: id, ariaLabel: `Choose ${path}` });
    const letter = Object.assign(document.createElement("abbr"), { title: status, textContent: status[0].toUpperCase() });
    const facts = [...row.children].slice(1);
    box.checked = chosen.has(id);
    row.prepend(box, letter);
    return { id, path, status, row, box, facts, isGenerated: row.classList.contains("generated") };
  });
  markApplied();
  return files;
}

/** Mark the files that git has found in the checkout, which cannot be chosen again. */
export function markApplied() {
  const applied = new Set($("#applied")?.value.split(" "));
  for (const { id, row, box } of files) {
    box.disabled = row.classList.toggle("applied", applied.has(id));
    box.checked &&= !box.disabled;
  }
  showChosen();
}

export function filterFiles() {
  const wanted = $("#file-filter").value.trim().toLowerCase();
  for (const { row, path, section } of files) row.hidden = section.hidden = !path.toLowerCase().includes(wanted);
}

function showChosen() {
  const chosen = files.filter(({ box }) => box.checked);
  const button = $("#apply-chosen");
  button.hidden = button.disabled = !chosen.length;
  button.textContent = `Apply ${chosen.length} ${chosen.length === 1 ? "File" : "Files"}`;
  if (!chosen.length) $("#choose-all").checked = false;
}

on("input", "#file-filter", filterFiles);
// Enter in the filter must not apply anything.
on("keydown", "#files input", (_, event) => event.key === "Enter" && event.preventDefault());
on("change", "#file-list", showChosen);
on("change", "#choose-all", ({ checked }) => {
  for (const { row, box } of files) box.checked = checked && !row.hidden && !box.disabled;
  showChosen();
});
