// Keyboard shortcuts. j and k move through a list; any other key presses the control whose `data-key` it is.
import { undoLast } from "./actions.js";
import { $, $$, on } from "./dom.js";

const rows = () => $$("[data-row]");
const focusedRow = () => rows().findLast((row) => row.closest("li").contains(document.activeElement));

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=checkbox]), textarea, select");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || $("dialog[open]")) return;
  const all = rows();
  const at = all.indexOf(focusedRow());
  if (event.key === "j") all[Math.min(at + 1, all.length - 1)]?.focus();
  if (event.key === "k") all[Math.max(at - 1, 0)]?.focus();
  if (event.key === "z") undoLast();
  const control = controlFor(event.key, all[at]);
  if (!control) return;
  event.preventDefault();
  if (control.matches("[type=search]")) return control.focus();
  control.click();
  // At once, so that the next key is not spent on a row that is about to go.
  if (control.matches("[data-moves-on]")) moveOnFrom(all[at]);
});

/** The selection comes first, then the row that has the focus, then the page. */
function controlFor(key, row) {
  const selector = `[data-key="${CSS.escape(key)}"]`;
  const inSelection = $(`#chosen:not([hidden]) ${selector}`);
  if (inSelection) return inSelection.hidden ? null : inSelection;
  return (row && $(selector, row.parentElement)) ?? $(`[data-page-keys] ${selector}, [data-page-keys]${selector}`);
}

function moveOnFrom(row) {
  const others = rows().filter((other) => other === row || !row.closest("li").contains(other));
  const at = others.indexOf(row);
  (others[at + 1] ?? others[at - 1])?.focus();
}

// When a live update takes away the row that has the focus, the one that takes its place gets it.
let last;
document.addEventListener("focusin", () => {
  const row = focusedRow();
  if (!$("dialog[open]")) last = row && { row, at: rows().indexOf(row) };
});
new MutationObserver(() => {
  if (!last || last.row.isConnected || document.activeElement !== document.body) return;
  const all = rows();
  const same = all.find((row) => row.href === last.row.href);
  (same ?? all[Math.min(last.at, all.length - 1)])?.focus({ preventScroll: true });
}).observe($("#view"), { childList: true, subtree: true });

on("keydown", "textarea", (textarea, event) => {
  const sends = event.ctrlKey || event.metaKey || ("enterSends" in textarea.dataset && !event.shiftKey);
  if (event.key !== "Enter" || !sends || event.isComposing) return;
  event.preventDefault();
  $("button:not([type])", textarea.form).click();
});
