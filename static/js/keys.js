// Keyboard shortcuts: j, k and e in lists, and Enter to submit a text area.
import { $, $$, on } from "./dom.js";

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches("input, textarea, select");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || $("dialog[open]")) return;
  const rows = $$("[data-row]");
  const at = rows.findIndex((row) => row.parentElement.contains(document.activeElement));
  if (event.key === "j") rows[Math.min(at + 1, rows.length - 1)]?.focus();
  if (event.key === "k") rows[Math.max(at - 1, 0)]?.focus();
  if (event.key === "e" && at >= 0) {
    $("[data-set-read]", rows[at].parentElement)?.click();
    (rows[at + 1] ?? rows[at - 1])?.focus();
  }
});

on("keydown", "textarea", (textarea, event) => {
  const sends = event.ctrlKey || event.metaKey || ("enterSends" in textarea.dataset && !event.shiftKey);
  if (event.key !== "Enter" || !sends || event.isComposing) return;
  event.preventDefault();
  $("button:not([type])", textarea.form).click();
});
