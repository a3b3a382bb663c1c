// The automation dialog. What the user types is never redrawn: fields are only shown, hidden and moved.
import { judgeOf, offeredEvents } from "./conditions.js";
import { $, $$, on } from "./dom.js";
import { dropDraft, keyOf, restoreDraft } from "./drafts.js";
import { valuesOf } from "./form_values.js";
import { summarizeGroups } from "./groups.js";

/** Resolves, when the dialog closes, with where saving leads, or null if it was cancelled. */
export function openDialog() {
  const dialog = $("#dialog");
  const form = $("form", dialog);
  const restored = restoreDraft(form);
  showApplicableFields(form);
  dialog.showModal();
  htmx.process(dialog);
  triggerRequest("ask-hosts");
  if (restored) followRefill(form);
  else askGitHub(form);
  form.addEventListener("refilled", () => followRefill(form));
  form.addEventListener("deleted", () => offerToCreate(form));
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue || null));
    form.addEventListener("leaving", (event) => {
      event.preventDefault();
      dialog.close(event.detail);
    });
  });
}

/** What was being edited has been deleted elsewhere, so the form now saves a new automation. */
function offerToCreate(form) {
  delete form.dataset.savedAt;
  form.setAttribute("hx-post", "/automations");
  $("#dialog-title").textContent = "New Automation";
  $("#save").textContent = "Create";
}

/** Brings the hints and choices up to date after many fields were set at once. */
function followRefill(form) {
  delete form.elements.permission.dataset.suggestsAuto;
  showApplicableFields(form);
  ["ask-hints", "ask-commands", "ask-choices"].forEach(triggerRequest);
  askGitHub(form);
}

function showApplicableFields(form) {
  const values = valuesOf(form);
  const isMet = judgeOf(form, values);
  offerEvents(form, values);
  for (const element of $$("[data-when]", form)) element.hidden = !(isMet(element.dataset.when) && isMet(element.dataset.only));
  const container = $(isMet("target=folder isolation=worktree,branch") ? "#commands-in-main" : "#commands-in-group");
  if ($("#project-commands").parentElement !== container) container.append($("#project-commands"));
  for (const box of $$("[data-allows]", form)) box.checked = allowedTools(form).includes(box.dataset.allows);
  summarizeGroups(form);
}

const allowedTools = (form) => form.elements.allowed_tools.value.split("\n").map((line) => line.trim()).filter(Boolean);

function toggleAllowedTools(form, { checked, dataset: { allows } }) {
  const others = allowedTools(form).filter((line) => line !== allows);
  form.elements.allowed_tools.value = (checked ? [...others, allows] : others).join("\n");
}

/** Fill in the detected commands: on request, or where a field still holds what was last filled in. */
function useDetected(form, { always = false } = {}) {
  const found = Object.entries(JSON.parse($("[data-found]", form)?.dataset.found ?? "{}"));
  for (const [name, command] of found) {
    const [field, filled] = [form.elements[name], form.elements[`detected.${name}`]];
    if (!always && field.value !== filled?.value) continue;
    field.value = command;
    if (filled) filled.value = command;
  }
  const button = $("[data-uses-found]", form);
  if (button) button.hidden = found.every(([name, command]) => form.elements[name].value === command);
  showApplicableFields(form);
}

on("click", "[data-uses-found]", (button) => useDetected(button.form, { always: true }));

function offerEvents(form, values) {
  const offered = offeredEvents(form, values);
  for (const box of $$("[name=events]", form)) box.closest("label").hidden = !(box.checked || box.value in offered);
  const writersOnly = Boolean(values.cloud && $("[data-offered][data-writers-only]", form));
  form.elements.include_non_writers.disabled = writersOnly;
  $("#writers-only").hidden = !writersOnly;
}

/** Auto and a worktree go together: choosing one proposes the other, unless the user has chosen a level. */
function pairAutoWithWorktree(form, changed) {
  const { permission, isolation, target } = form.elements;
  if (changed === permission) {
    delete permission.dataset.suggestsAuto;
    if (permission.value !== "auto" || isolation.value !== "folder") return;
    isolation.value = "worktree";
    triggerRequest("ask-commands");
  } else if ([isolation, target].includes(changed) && "suggestsAuto" in permission.dataset) {
    const inWorktree = target.value === "folder" && isolation.value !== "folder";
    permission.value = inWorktree && $("[data-has-sandbox]", form) ? "auto" : "read-only";
  }
}

/** A template that only reads gets a worktree where the folder allows one, unless the user has chosen. */
function followFolder(form) {
  const { isolation } = form.elements;
  if (!("prefersWorktree" in isolation.dataset)) return;
  isolation.value = $("[data-has-no-branch]", form) ? "folder" : "worktree";
}

on("click", "[data-turns-sandbox-off]", ({ form }) => {
  const { permission, sandbox } = form.elements;
  if (permission.value === "auto") permission.value = "edit";
  sandbox.value = "off";
  sandbox.dispatchEvent(new Event("input", { bubbles: true }));
});

const triggerRequest = (id) => $(`#${id}`) && htmx.trigger($(`#${id}`), "ask");

function askGitHub(form) {
  if (new FormData(form).has("cloud")) ["ask-repositories", "ask-catalog"].forEach(triggerRequest);
}

on("click", "[data-retries]", (button) => triggerRequest(button.dataset.retries));

on("input", "#automation-form", (form, { target }) => {
  form.dataset.typedIn = "yes";
  $("#escape-hint").hidden = true;
  if (target.dataset.allows) toggleAllowedTools(form, target);
  if (target.name === "isolation") delete target.dataset.prefersWorktree;
  pairAutoWithWorktree(form, target);
  useDetected(form);
  if (["target", "host", "workspace", "isolation", "base_branch", "permission"].includes(target.name)) triggerRequest("ask-commands");
  if (target.name === "cloud") askGitHub(form);
  if (target.name === "cloud.repository") triggerRequest("ask-catalog");
  if (target.matches("textarea, [name=name], :is(#cloud, #events) *, .group :not([name=sandbox], [name^=ends_at])")) return;
  triggerRequest("ask-hints");
  if (target.matches("[data-asks-agent], [name=cloud]")) triggerRequest("ask-choices");
  // Which agent is chosen on another host is known only once its agents have come.
  if (target.name === "host") $("#ask-hints").addEventListener("htmx:finally:request", () => triggerRequest("ask-choices"), { once: true });
});

document.addEventListener("htmx:finally:request", () => {
  const form = $("#automation-form");
  if (!form) return;
  followFolder(form);
  useDetected(form);
  $("#save").disabled = Boolean($("[data-blocks-saving]", form));
});

// A browser sends a half-typed date or a misspelt number as empty, which would be saved as "no limit".
on("submit", "#automation-form", (form, event) => {
  const unreadable = $$("input", form).find((input) => input.validity.badInput && !input.closest("[hidden]"));
  if (!unreadable) return;
  event.preventDefault();
  event.stopPropagation();
  unreadable.closest("details")?.setAttribute("open", "");
  unreadable.reportValidity();
});

// Only Cancel gives the draft up. However else the dialog closes, it returns the next time.
on("click", "[data-close]", (button) => {
  if (button.dataset.close === "discarding") dropDraft(keyOf(button.form));
  button.closest("dialog").close();
});

// The first Escape does not close an edited dialog, since that key also closes a list of suggestions.
on("cancel", "#dialog", (dialog, event) => {
  if (!$("form", dialog).dataset.typedIn) return;
  event.preventDefault();
  $("#escape-hint").hidden = false;
});

if ($("#dialog")) {
  // Forward may bring the page back from the browser's memory, with its dialog closed.
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
  openDialog().then((saved) => {
    const cameFromHere = history.length > 1 && document.referrer.startsWith(`${location.origin}/`);
    if (!saved && cameFromHere) history.back();
    else location.replace(saved ?? "/");
  });
}
