// An action is a button or a form whose hx-post, hx-patch, hx-put or hx-delete names a route of the API.
// This sends its values as JSON, and does what the route tells the page. What it is told is shown only as text.
import { $, $$, dismissErrors, on, toast } from "./dom.js";
import { asJson } from "./form_values.js";
import { refreshAll, refreshView } from "./live.js";
import { afterMerging } from "./merging.js";

const callsApi = ({ request }) => request.action.startsWith("/api/");

// The second half of a double-click would repeat an action, or land on a button that has just come there.
on("click", "button:is([hx-post], [hx-put], [hx-patch], [hx-delete]), form button:not([type])", (_, event) => {
  if (event.detail < 2) return;
  event.preventDefault();
  event.stopPropagation();
});
on("keydown", "button, input", (_, event) => event.key === "Enter" && event.repeat && event.preventDefault());

const underWay = new WeakSet();

document.addEventListener("htmx:config:request", (event) => {
  const { ctx } = event.detail;
  const { sourceElement: source, request } = ctx;
  const isForm = source.matches("form");
  if (!isForm && !callsApi(ctx)) return;
  // Only a view's saved values are worth sending again before the answer has come: they may have changed.
  if (underWay.has(source) && source.matches("button, form:not(#view [data-saved-at])")) return event.preventDefault();
  underWay.add(source);

  // The body holds the element's hx-vals, and the fields of a form or of a button that has data-sends-form.
  // A form's are read last, since an edit from elsewhere may first be merged into them.
  const values = { ...ctx.vals, ...(source.matches("[data-sends-form]") && asJson(request.form)) };
  const send = () => {
    if (!callsApi(ctx)) return fetch(request.action, { ...request, body: new FormData(source) });
    return sendJson(request, { ...values, ...ctx.answers, ...(isForm && asJson(source, request.submitter)) });
  };
  ctx.fetch = isForm ? afterMerging(source, send) : send;
});
document.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => underWay.delete(ctx.sourceElement));

function sendJson(request, values) {
  // A field that the address names, as in /secrets/{name}, goes there instead.
  const address = request.action.replace(/\{(\w+)\}/g, (_, name) => {
    const typed = values[name].trim();
    delete values[name];
    return encodeURIComponent(typed);
  });
  const body = Object.keys(values).length ? JSON.stringify(values) : null;
  return fetch(address, { ...request, headers: { ...request.headers, "Content-Type": "application/json" }, body });
}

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
  dismissErrors();
  // Once something has been done that cannot be undone, z must not seem to undo it.
  if (!undo && !source.matches("#toasts")) forgetUndos();
  if (undo) offerUndo(say, undo);
  else if (say) toast(say);
  source.dispatchEvent(new Event("done", { bubbles: true }));
  source.closest("[data-gone-when-done]")?.remove();
  if (source.matches("[data-verb=Delete]")) document.body.classList.add("leaving");
  if (go && source.dispatchEvent(new CustomEvent("leaving", { detail: go, cancelable: true }))) location.assign(go);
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

function forgetUndos() {
  undos.length = 0;
  undoToast?.remove();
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
  const reason = $("#reason input");
  $("#reason").hidden = !ctx.sourceElement.matches("[data-asks-reason]");
  reason.value = "";
  dialog.onclose = () => {
    if (reason.value.trim()) ctx.answers = { reason: reason.value };
    dialog.returnValue === "yes" ? issueRequest() : dropRequest();
  };
  dialog.showModal();
  if (!$("#reason").hidden) reason.focus();
});

on("input", "[data-filters]", (form) => {
  const filled = [...new FormData(form)].filter(([, value]) => value);
  history.replaceState(null, "", filled.length ? `?${new URLSearchParams(filled)}` : location.pathname);
  refreshView();
});
on("submit", "[data-filters]", (_, event) => event.preventDefault());
