// Keyboard shortcuts. j and k move through a list; any other key presses the control whose `data-key` it is.
import { undoLast } from "./actions.js";
import { $, $$, on } from "./dom.js";

// These keys only move or select, so they stay with the focused row while others are selected.
const ROWS_OWN = ["x", "o"];
const rows = () => $$("[data-row]");
const focusedRow = () => rows().findLast((row) => row.closest("li").contains(document.activeElement));

// The row that last had the focus, the rows of that time, and whether the user has acted on it.
let last;
// The links of the rows that the focus has moved on from, and of the one that z is bringing back.
const leftBehind = [];
let returning;

document.addEventListener("keydown", (event) => {
  if (!event.repeat) returning = null;
  const typing = event.target.matches("input:not([type=checkbox]), textarea, select");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || $("dialog[open], :popover-open")) return;
  const [all, row] = [rows(), focusedRow()];
  const step = { j: 1, k: -1 }[event.key];
  if (step) (row ? all[all.indexOf(row) + step] : (nearestToLast() ?? all[0]))?.focus();
  // A key that is held down would work its way through the whole list.
  if (event.repeat) return;
  if (event.key === "z") {
    returning = leftBehind.pop();
    undoLast();
  }
  const control = controlFor(event.key, row);
  if (!control) return;
  event.preventDefault();
  if (control.matches("[type=search]")) return control.focus();
  control.click();
  // At once, so that the next key is not spent on a row that is about to go.
  if (control.matches("[data-moves-on]")) moveOnFrom(row);
});

/** The selection comes first, or else the row that has the focus, and then the page. */
function controlFor(key, row) {
  const selector = `[data-key="${CSS.escape(key)}"]`;
  const scope = (!ROWS_OWN.includes(key) && $("#chosen:not([hidden])")) || row?.parentElement;
  return (scope && $(`${selector}:not([hidden])`, scope)) ?? $(`[data-page-keys] ${selector}, [data-page-keys]${selector}`);
}

function moveOnFrom(row) {
  const others = rows().filter((other) => other === row || !row.closest("li").contains(other));
  const at = others.indexOf(row);
  leftBehind.push(row?.href);
  (others[at + 1] ?? others[at - 1])?.focus();
}

// After z, the next key is meant for the row that came back, and not for the one that had moved up.
document.addEventListener("view-refreshed", () => {
  const row = returning && rows().find(({ href }) => href === returning);
  if (!row) return;
  returning = null;
  row.focus();
});

on("answered", ".item [data-asks]", (button) => moveOnFrom($("[data-row]", button.closest(".item"))));

document.addEventListener("focusin", () => {
  const row = focusedRow();
  if ($("dialog[open]") || (row && row === last?.row)) return;
  last = row && { row, hrefs: rows().map(({ href }) => href), href: row.href };
});
on("htmx:before:request", "#view li, #chosen, .triage", () => last && (last.wasActedOn = true));

/** Rows are found again by their links, since a fold that shrinks to one row moves all that follow it. */
function nearestToLast() {
  if (!last) return null;
  const byLink = new Map(rows().map((row) => [row.href, row]));
  const at = last.hrefs.indexOf(last.href);
  return [...last.hrefs.slice(at), ...last.hrefs.slice(0, at).reverse()].map((href) => byLink.get(href)).find(Boolean);
}

// If the focused row goes for any reason but the user's action, the next key must not land on another.
new MutationObserver(() => {
  if (!last || last.row.isConnected || document.activeElement !== document.body) return;
  const nearest = nearestToLast();
  if (last.wasActedOn || nearest?.href === last.href) nearest?.focus({ preventScroll: true });
}).observe($("#view"), { childList: true, subtree: true });

on("keydown", "textarea", (textarea, event) => {
  const sends = event.ctrlKey || event.metaKey || ("enterSends" in textarea.dataset && !event.shiftKey);
  if (event.key !== "Enter" || !sends || event.isComposing) return;
  event.preventDefault();
  if (!event.repeat) $("button:not([type])", textarea.form).click();
});
