// The dialog's folded groups. Each sums up its fields in one line, from the phrases in templates/dialog/_fields.html.
import { $, $$ } from "./dom.js";

const CONTROLS = "input:not([type=hidden]), select, textarea";
const NAMED_LINES = 2;

export function summarizeGroups(form) {
  for (const group of $$(".group", form)) {
    group.hidden = false;
    for (const row of $$(".fields", group)) row.classList.toggle("vacant", !$$(CONTROLS, row).some(applies));
    const fields = $$("[data-says], [data-says-off]", form).filter((field) => groupOf(field) === group && applies(field));
    const summary = $("[data-summary]", group);
    summary.title = summary.textContent = fields.map(phrase).filter(Boolean).join(" · ") || group.dataset.otherwise;
    // A group whose fields all stand elsewhere in the dialog has nothing to unfold.
    group.hidden = !$$(CONTROLS, group).some(applies);
  }
}

const applies = (element) => !element.closest("[hidden]");

/** Fields that were moved out of a group name it in data-group, and still count in its summary. */
function groupOf(field) {
  const moved = field.closest("[data-group]");
  return moved ? document.getElementById(moved.dataset.group) : field.closest(".group");
}

function phrase(field) {
  const { says, saysOff, unless } = field.dataset;
  const control = $(CONTROLS, field);
  if (control.type === "checkbox") return control.checked ? says : saysOff;
  if (!control.value.trim() || control.value === unless) return null;
  return says.replace(/\{(s?)\}/g, (_, plural) => (plural ? (control.value === "1" ? "" : "s") : inWords(control)));
}

function inWords(control) {
  if (control.type === "select-one") return control.selectedOptions[0].text.toLowerCase();
  if (control.type === "number") return control.valueAsNumber.toLocaleString("en");
  const lines = control.value.split("\n").filter((line) => line.trim());
  const more = lines.length > NAMED_LINES ? ` and ${lines.length - NAMED_LINES} more` : "";
  return lines.slice(0, NAMED_LINES).join(", ") + more;
}
