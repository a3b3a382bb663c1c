// Handles the responses to actions: {go, say, undo} on success, {message, field} on error. Both are shown only as text.
import { $, $$, on, toast } from "./dom.js";
import { refreshAll, refreshView } from "./live.js";

document.addEventListener("htmx:after:request", ({ detail: { ctx } }) => {
  const { sourceElement: source, response } = ctx;
  const isJson = response.headers.get("content-type")?.includes("json");
  if (response.status >= 400) {
    showError(source, isJson ? JSON.parse(ctx.text) : { message: "Dawnrun met a fault. Its log has more." });
  } else if (isJson) {
    handleSuccess(source, JSON.parse(ctx.text));
  }
});

document.addEventListener("htmx:error", ({ detail: { ctx } }) => {
  if (ctx && !ctx.sourceElement.hidden) {
    showError(ctx.sourceElement, { message: "Dawnrun did not answer. Start it again, then retry; nothing you typed is lost." });
  }
});

function handleSuccess(source, { go, say, undo }) {
  clearError(source.closest("form"));
  if (source.matches("[data-clears]")) source.reset();
  source.closest("[data-gone-when-done]")?.remove();
  if (undo) offerUndo(say, undo);
  else if (say) toast(say);
  source.dispatchEvent(new Event("done"));
  if (source.matches("[data-verb=Delete]")) document.body.classList.add("leaving");
  if (go && source.dispatchEvent(new CustomEvent("leaving", { detail: go, cancelable: true }))) location.assign(go);
  if (source.matches("[data-refreshes-view]")) refreshView();
  if (!go || go.startsWith("/api/")) refreshAll();
}

/** The addresses that undo this page's actions, the latest last. Only that one has a toast. */
const undos = [];
let undoToast;

function offerUndo(message, address) {
  undos.push(address);
  undoToast?.remove();
  undoToast = toast(message, { action: { label: "Undo", run: undoLast } });
}

export function undoLast() {
  undoToast?.remove();
  if (undos.length) htmx.ajax("POST", undos.pop(), { source: $("#toasts"), swap: "none" });
}

function showError(source, { message, field }) {
  const form = source.closest("form");
  const place = form && $(".form-error", form);
  if (!place) return toast(message, { error: true });
  clearError(form);
  const input = inputFor(form, field);
  const label = input?.labels?.[0]?.firstChild.textContent.trim();
  place.textContent = label ? `${label}: ${message}` : message;
  place.hidden = false;
  // A live update must not take the message away.
  place.setAttribute("hx-morph-skip", "");
  if (input) {
    input.closest("details")?.setAttribute("open", "");
    input.setAttribute("aria-invalid", "true");
    input.focus();
  }
}

/** The server names fields as paths, such as trigger.cron.expression or allowed_commands.2. */
function inputFor(form, field) {
  const names = field ? [field, ...field.split(".").reverse()] : [];
  return names.map((name) => $(`[name="${CSS.escape(name)}"]`, form)).find(Boolean);
}

function clearError(form) {
  if (!form) return;
  for (const place of $$(".form-error", form)) place.hidden = true;
  for (const input of $$("[aria-invalid]", form)) input.removeAttribute("aria-invalid");
}

document.addEventListener("htmx:confirm", (event) => {
  const { ctx, issueRequest, dropRequest } = event.detail;
  const dialog = $("#confirm");
  event.preventDefault();
  $("#question").textContent = ctx.confirm;
  $("[value=yes]", dialog).textContent = ctx.sourceElement.dataset.verb;
  dialog.returnValue = "";
  dialog.onclose = () => (dialog.returnValue === "yes" ? issueRequest() : dropRequest());
  dialog.showModal();
});

on("input", "[data-filters]", (form) => {
  const filled = [...new FormData(form)].filter(([, value]) => value);
  history.replaceState(null, "", filled.length ? `?${new URLSearchParams(filled)}` : location.pathname);
  refreshView();
});
on("submit", "[data-filters]", (_, event) => event.preventDefault());
