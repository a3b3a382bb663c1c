// Reads, sets and describes a form's values by name. A name's value is a list, as in FormData.
import { $, $$ } from "./dom.js";

export const controlsOf = (form, name) => $$(`[name="${CSS.escape(name)}"]`, form);
export const isPrivate = (form, name) => controlsOf(form, name).some((control) => control.matches("[type=password], [data-private]"));
export const isTicked = (form, name) => controlsOf(form, name).every((control) => control.type === "checkbox");

export const same = (one = [], other = []) => JSON.stringify(one.filter(Boolean)) === JSON.stringify(other.filter(Boolean));
/** The names that have other values in one set than in the other. */
export const differing = (one, other) => Object.keys({ ...one, ...other }).filter((name) => !same(one[name], other[name]));

export function valuesOf(form) {
  const data = new FormData(form);
  return Object.fromEntries([...data.keys()].map((name) => [name, data.getAll(name)]));
}

/**
 * The form as a body for the API. `a.b` is a part of `a`, and `a[]` adds to a list. A checkbox of its own is
 * true or false, and an empty number is null. A blank field makes null what its data-blank-clears names.
 */
export function asJson(form, submitter) {
  const body = {};
  const controls = [...form.elements].filter((each) => each.name && !each.disabled && (each === submitter || !each.matches("button")));
  for (const { name, type, value, checked } of controls) {
    const [whole, part] = name.replace("[]", "").split(".");
    const [holder, key] = part ? [(body[whole] ??= {}), part] : [body, whole];
    if (name.endsWith("[]")) (holder[key] ??= []).push(...(type !== "checkbox" || checked ? [value] : []));
    else if (type === "checkbox") holder[key] = checked;
    else holder[key] = type === "number" && !value ? null : value;
  }
  for (const { value, dataset } of $$("[data-blank-clears]", form)) if (!value) body[dataset.blankClears] = null;
  return body;
}

/** The values that the server drew. */
export function defaultsOf(form) {
  const copy = form.cloneNode(true);
  copy.reset();
  return valuesOf(copy);
}

/** Touches only the fields that differ, so that the others keep their caret and their undo. */
export function fill(form, values) {
  for (const name of differing(valuesOf(form), values)) setValues(form, name, values[name]);
}

/** Some lists of choices load later than the form, so a value that is not offered yet is added. */
function setValues(form, name, values = []) {
  const controls = controlsOf(form, name);
  for (const control of controls) {
    if (control.type === "checkbox") {
      control.checked = values.includes(control.value);
    } else if (values.length) {
      const [value] = values;
      if (control.options && ![...control.options].some((option) => option.value === value)) control.add(new Option(value, value));
      control.value = value;
    }
  }
  for (const value of values.filter((each) => !controls.some((control) => control.value === each))) {
    $(`[data-ticks="${CSS.escape(name)}"]`, form)?.append(tickedBox(name, value));
  }
}

function tickedBox(name, value) {
  const label = Object.assign(document.createElement("label"), { className: "switch" });
  label.append(Object.assign(document.createElement("input"), { type: "checkbox", name, value, checked: true }), value);
  return label;
}

/** A field's label and value in the form's own words, or null if the user never sees it. */
export function describe(form, name) {
  const controls = controlsOf(form, name).filter((control) => control.type !== "hidden");
  const [first] = controls;
  if (!first) return null;
  if (first.type !== "checkbox") return { label: labelOf(first), value: first.selectedOptions?.[0]?.text ?? first.value };
  if (first.value === "on") return { label: labelOf(first), value: first.checked ? "On" : "Off" };
  const ticked = controls.filter((control) => control.checked).map(labelOf);
  return { label: first.closest("[data-label]")?.dataset.label ?? "Ticked", value: ticked.join(", ") };
}

function labelOf(control) {
  const ownText = [...(control.closest("label")?.childNodes ?? [])].filter((node) => node.nodeType === Node.TEXT_NODE);
  return control.dataset.label ?? control.ariaLabel ?? ownText.map((node) => node.textContent).join("").trim();
}
