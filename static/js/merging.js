// Before a form[data-saved-at] is sent, merges in what was saved elsewhere since the user began to edit.
//
// A field marked data-version names the saved state, which lets the server refuse an edit that loses a race.
import { namesThatApply } from "./conditions.js";
import { $, $$ } from "./dom.js";
import { baseOf, keep, keyOf, recordSending } from "./drafts.js";
import { describe, differing, fill, isPrivate, isTicked, same, valuesOf } from "./form_values.js";

const CHANGED = "Not saved yet, because it was changed elsewhere. Read what changed above, then save again.";
const DELETED = "Not saved, because it was deleted elsewhere. All that you typed is still here.";

// For a draft's base, the saved values that this page has merged in. The base itself stays behind where
// they clash, so that a clash is shown again after a reload.
const mergedInto = new WeakMap();
const lastRefusal = new WeakMap();

/** Wraps `send`, so that it gives a refusal instead if the user has something to read first. */
export function afterMerging(form, send) {
  const refusalBefore = lastRefusal.get(form);
  return async () => {
    // A second Save that waited behind the first is no answer to what the first has shown.
    const refusal = lastRefusal.get(form) === refusalBefore ? await mergeSaved(form) : lastRefusal.get(form);
    if (refusal) return refusal.clone();
    recordSending(form);
    const response = await send();
    return (response.status === 409 && (await mergeSaved(form))?.clone()) || response;
  };
}

function refuse(form, status, message) {
  lastRefusal.set(form, Response.json({ message }, { status }));
  return lastRefusal.get(form);
}

async function mergeSaved(form) {
  if (!form.dataset.savedAt) return null;
  const response = await fetch(form.dataset.savedAt);
  if (response.status === 404) {
    form.dispatchEvent(new Event("deleted"));
    return refuse(form, 404, DELETED);
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const saved = $$("form[data-saved-at]", page).find((each) => keyOf(each) === keyOf(form));
  return saved && merge(form, saved) ? refuse(form, 409, CHANGED) : null;
}

/** Takes over the other edit's changes, except where they clash. Returns whether it has shown them to the user. */
function merge(form, saved) {
  const [start, mine, theirs] = [baseOf(form), valuesOf(form), valuesOf(saved)];
  const [base, version] = [mergedInto.get(start) ?? start, $("[data-version]", form)?.name];
  if (version && same(base[version], theirs[version])) return false;
  const changed = namesThatApply(saved, theirs, differing(base, theirs));
  const edited = namesThatApply(form, mine, differing(base, mine)).filter((name) => name !== version && !same(mine[name], theirs[name]));

  const clashes = new Set();
  for (const name of changed) {
    const ticks = isTicked(form, name) && mergedTicks(base[name], mine[name], theirs[name]);
    const merged = { ...valuesOf(form), [name]: ticks || theirs[name] };
    const hidesAnEdit = namesThatApply(form, merged, edited).length < edited.length;
    if (hidesAnEdit || (edited.includes(name) && !ticks)) clashes.add(name);
    else fill(form, merged);
  }
  const taken = namesThatApply(form, valuesOf(form), changed).filter((name) => name !== version && !clashes.has(name));
  keep(form, { ...start, ...Object.fromEntries(taken.map((name) => [name, theirs[name]])) });
  mergedInto.set(baseOf(form), theirs);

  // Saving an automation vouches for all of it, and a key must not go to an address that the user has not seen.
  const visible = changed.filter((name) => describe(saved, name));
  const needsReading = clashes.size || version || edited.some((name) => isPrivate(form, name));
  if (!(visible.length && needsReading)) return false;
  showChanges(form, saved, visible, clashes);
  return true;
}

function mergedTicks(base = [], mine = [], theirs = []) {
  return [...new Set([...mine, ...theirs])].filter((each) => !base.includes(each) || (mine.includes(each) && theirs.includes(each)));
}

function showChanges(form, saved, names, clashes) {
  const panel = $(".changed-elsewhere", form);
  const rows = names.map((name) => {
    const row = $("template", panel).content.firstElementChild.cloneNode(true);
    const { label, value } = describe(saved, name);
    const fate = clashes.has(name) ? "replaced" : namesThatApply(form, valuesOf(form), [name]).length ? "taken" : "unused";
    $("strong", row).textContent = label;
    $("pre", row).textContent = value || "(empty)";
    $(`[data-fate=${fate}]`, row).hidden = false;
    $("button", row).onclick = () => {
      fill(form, { ...valuesOf(form), [name]: valuesOf(saved)[name] });
      keep(form);
      clashes.delete(name);
      showChanges(form, saved, names, clashes);
    };
    return row;
  });
  form.dispatchEvent(new Event("refilled"));
  $("ul", panel).replaceChildren(...rows);
  $(".restored", form).hidden = true;
  panel.hidden = false;
  panel.scrollIntoView({ block: "nearest" });
}
