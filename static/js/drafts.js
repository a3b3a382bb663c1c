// Keeps what is typed in a form[data-draft] until it is saved, and merges in what was saved elsewhere meanwhile.
//
// A draft is {base, mine}: the values that the user started from, and those of now. It lasts as long as the tab.
// The field marked data-version tells the server which saved state the edit started from.
import { $, $$, on } from "./dom.js";
import { defaultsOf, describe, namesIn, same, setValues, valuesOf } from "./form_values.js";

const keyOf = (form) => `draft:${form.dataset.draft}`;
const draftOf = (form) => JSON.parse(sessionStorage.getItem(keyOf(form)));
const submitted = new WeakMap();

function keep(form, base = draftOf(form)?.base ?? defaultsOf(form)) {
  // A live update would move the version on, and so hide a conflict.
  form.setAttribute("hx-morph-skip", "");
  sessionStorage.setItem(keyOf(form), JSON.stringify({ base, mine: valuesOf(form) }));
}

export function dropDraft(form) {
  sessionStorage.removeItem(keyOf(form));
  form.removeAttribute("hx-morph-skip");
  for (const notice of $$(".restored, .changed-elsewhere", form)) notice.hidden = true;
}

/** Puts the form back as it was left, with the version of that time. Returns whether there was a draft. */
export function restoreDraft(form) {
  const { base, mine } = draftOf(form) ?? {};
  if (!mine || namesIn(base, mine).every((name) => same(base[name], mine[name]))) {
    dropDraft(form);
    return false;
  }
  const drawn = valuesOf(form);
  for (const name of namesIn(drawn, mine)) setValues(form, name, mine[name]);
  form.setAttribute("hx-morph-skip", "");
  $(".restored", form).hidden = false;
  $("[data-discards-draft]", form).onclick = () => {
    for (const name of namesIn(drawn, mine)) setValues(form, name, drawn[name]);
    dropDraft(form);
    announce(form);
  };
  return true;
}

const announce = (form) => form.dispatchEvent(new Event("refilled"));

// Not while capturing: the form's own listeners may still fill in other fields.
document.addEventListener("input", ({ target }) => target.form?.dataset.draft && keep(target.form));
on("submit", "form[data-draft]", (form) => submitted.set(form, valuesOf(form)));

document.addEventListener("htmx:after:request", ({ detail: { ctx } }) => {
  const { sourceElement: form, response } = ctx;
  if (!form.matches("form[data-draft]")) return;
  if (response.status === 409) mergeSaved(form).catch(() => {});
  // What was typed while the request was under way is not saved yet. A dialog closes all the same.
  else if (response.status < 400 && (form.closest("dialog") || same(submitted.get(form), valuesOf(form)))) dropDraft(form);
}, true);

/** Takes over what only the other edit changed, keeps what the user changed, and shows the other edit. */
async function mergeSaved(form) {
  const version = $("[data-version]", form)?.name;
  if (!version) return;
  const page = await (await fetch(form.dataset.savedAt)).text();
  const saved = $("form[data-draft]", new DOMParser().parseFromString(page, "text/html"));
  const [base, mine, theirs] = [draftOf(form)?.base ?? defaultsOf(form), valuesOf(form), valuesOf(saved)];
  if (same(mine[version], theirs[version])) return;

  const rows = [];
  for (const name of namesIn(base, theirs).filter((each) => !same(base[each], theirs[each]))) {
    const clashes = name !== version && !same(mine[name], base[name]) && !same(mine[name], theirs[name]);
    if (!clashes) setValues(form, name, theirs[name]);
    const change = describe(saved, name);
    if (change) rows.push(rowFor(form, change, clashes && (() => setValues(form, name, theirs[name]))));
  }
  keep(form, theirs);
  announce(form);

  const panel = $(".changed-elsewhere", form);
  $("ul", panel).replaceChildren(...rows);
  $(".restored", form).hidden = true;
  $(".form-error", form).textContent = "Not saved yet, because it was changed elsewhere. Read what changed above, then save again.";
  panel.hidden = false;
  panel.scrollIntoView({ block: "nearest" });
}

function rowFor(form, { label, value }, useTheirs) {
  const row = $(".changed-elsewhere template", form).content.firstElementChild.cloneNode(true);
  $("strong", row).textContent = label;
  $("pre", row).textContent = value || "(empty)";
  const showWhose = (isMine) => {
    $("[data-mine]", row).hidden = !isMine;
    $("[data-theirs]", row).hidden = isMine;
  };
  showWhose(Boolean(useTheirs));
  $("button", row).onclick = () => {
    useTheirs();
    showWhose(false);
    keep(form);
    announce(form);
  };
  return row;
}

for (const form of $$("#view form[data-draft]")) {
  // A live update leaves a focused field as it is, which must not pair old text with the new version.
  const showSaved = new MutationObserver(() => draftOf(form) || form.reset());
  restoreDraft(form);
  showSaved.observe($("[data-version]", form), { attributeFilter: ["value"] });
}
