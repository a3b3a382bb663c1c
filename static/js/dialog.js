// The automation dialog. What the user types is never redrawn: fields are only shown and hidden.
import { $, $$, on } from "./dom.js";

/** Resolves, when the dialog closes, with where saving leads, or null if it was cancelled. */
export function openDialog() {
  const dialog = $("#dialog");
  const form = $("form", dialog);
  showWhatApplies(form);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue || null));
    form.addEventListener("leaving", (event) => {
      event.preventDefault();
      dialog.close(event.detail);
    });
  });
}

/** data-when="trigger=daily,weekly agent!=script": every condition must hold. */
function showWhatApplies(form) {
  const holds = (condition) => {
    const [, name, not, values] = condition.match(/^([\w.]+)(!?)=(.*)$/);
    return values.split(",").includes(form.elements[name].value) !== Boolean(not);
  };
  for (const element of $$("[data-when]", form)) element.hidden = !element.dataset.when.split(" ").every(holds);
}

on("input", "#automation-form", (form, { target }) => {
  form.dataset.typedIn = "yes";
  showWhatApplies(form);
  if (target.matches("textarea, [name=name], #advanced *")) return;
  htmx.trigger($("#ask-hints"), "ask");
  if (target.matches("[data-asks-agent], [name=host]")) htmx.trigger($("#ask-choices"), "ask");
});

document.addEventListener("htmx:finally:request", () => {
  const form = $("#automation-form");
  if (!form) return;
  showWhatApplies(form);
  $("#save").disabled = Boolean($("[data-blocks-saving]", form));
});

on("click", "[data-close]", (button) => button.closest("dialog").close());

// Escape also closes a list of suggestions, and one press too many must not cost a prompt.
on("cancel", "#dialog", (dialog, event) => {
  if (!$("form", dialog).dataset.typedIn) return;
  event.preventDefault();
  $("footer [data-close]", dialog).focus();
});

if ($("#dialog")) {
  openDialog().then((saved) => {
    const cameFromHere = history.length > 1 && document.referrer.startsWith(`${location.origin}/`);
    if (!saved && cameFromHere) history.back();
    else location.replace(saved ?? "/");
  });
}
