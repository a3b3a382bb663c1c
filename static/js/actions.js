// An action is a button or a form whose hx-post, hx-patch, hx-put or hx-delete names a route of the API.
// This sends its values as JSON, and does what the route tells the page. What it is told is shown only as text.
import { $, $$, on, toast } from "./dom.js";
import { asJson } from "./form_values.js";
import { refreshAll, refreshView } from "./live.js";

const callsApi = ({ request }) => request.action.startsWith("/api/");

// The body holds the element's hx-vals, and the fields of a form or of a button that has data-sends-form.
document.addEventListener("htmx:config:request", ({ detail: { ctx } }) => {
  if (!callsApi(ctx)) return;
  const { sourceElement: source, request } = ctx;
  const fields = source.matches("form, [data-sends-form]") ? asJson(request.form, request.submitter) : {};
  const values = { ...ctx.vals, ...fields };
  // A field that the address names, as in /secrets/{name}, goes there instead.
  request.action = request.action.replace(/\{(\w+)\}/g, (_, name) => {
    const typed = values[name].trim();
    delete values[name];
    return encodeURIComponent(typed);
  });
  const body = Object.keys(values).length ? JSON.stringify(values) : null;
  request.headers["Content-Type"] = "application/json";
  ctx.fetch = (address, options) => fetch(address, { ...options, body });
});

document.addEventListener("htmx:after:request", (event) => {
  const { ctx } = event.detail;
  const { sourceElement: source, response } = ctx;
  const told = (name) => decodeURIComponent(response.headers.get(`Dawnrun-${name}`) ?? "");
  if (response.status >= 400) {
    const isJson = response.headers.get("content-type")?.includes("json");
    showError(source, isJson ? JSON.parse(ctx.text) : { message: "Dawnrun met a fault. Its log has more." });
  } else if (callsApi(ctx) || told("Go")) {
    // An answer may hold an agent's text, which htmx must not read as HTML.
    event.preventDefault();
    handleSuccess(source, { go: source.matches("[data-stays]") ? "" : told("Go"), say: told("Say"), undo: told("Undo") });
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
  source.dispatchEvent(new Event("done", { bubbles: true }));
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

function showError(source, { message, field, page }) {
  const form = source.closest("form");
  const place = form && $(".form-error", form);
  if (!place) return page ? location.assign(page) : toast(message, { error: true });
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
