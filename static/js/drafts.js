// Keeps what is typed in a form until it is sent, through live updates, reloads and visits to other pages.
//
// A draft is {base, mine}: the values that the user started from, and those of now. It lasts as long as the tab.
// It also has the edited fields in words (`typed`) and the form's data attributes (`about`), for when the form is gone.
// Every form that writes and has a field to type in gets one, under its data-draft or else its id and address.
// A form with data-saved-at edits something saved, and keeps its values once they are sent. Any other is emptied.
import { $, $$, on } from "./dom.js";
import { defaultsOf, describe, differing, fill, isPrivate, same, valuesOf } from "./form_values.js";

const WRITES = ["hx-post", "hx-put", "hx-patch"];
const TYPED_IN = "textarea, input[name]:not([type=hidden], [type=checkbox])";
const KEPT = `form:is([data-saved-at], :is([hx-post], [hx-put], [hx-patch]):has(${TYPED_IN}))`;
const PREFIX = "draft:";

// The tab's storage has a copy of these, less the passwords.
const stored = Object.keys(sessionStorage).filter((key) => key.startsWith(PREFIX));
export const drafts = new Map(stored.map((key) => [key.slice(PREFIX.length), JSON.parse(sessionStorage[key])]));

export const keyOf = (form) => form.dataset.draft ?? ["id", ...WRITES].map((name) => form.getAttribute(name)).join(" ").trim();
export const baseOf = (form) => drafts.get(keyOf(form))?.base ?? defaultsOf(form);
const isEdited = (form) => Boolean(drafts.get(keyOf(form))?.isEdited);
export const viewHasDraft = () => $$(`#view ${KEPT}`).some(isEdited);

export function keep(form, base = baseOf(form)) {
  const edited = differing(base, valuesOf(form)).filter((name) => describe(form, name));
  const typed = edited.filter((name) => !isPrivate(form, name)).map((name) => describe(form, name));
  const draft = { base, mine: valuesOf(form), isEdited: edited.length > 0, typed, page: location.pathname, about: { ...form.dataset } };
  drafts.set(keyOf(form), draft);
  sessionStorage.removeItem(PREFIX + keyOf(form));
  const mine = Object.fromEntries(Object.entries(draft.mine).filter(([name]) => !isPrivate(form, name)));
  try {
    if (typed.length) sessionStorage.setItem(PREFIX + keyOf(form), JSON.stringify({ ...draft, mine }));
  } catch {
    // It is too large for the storage, and so for the server. It lasts as long as this page.
  }
}

export function dropDraft(key) {
  drafts.delete(key);
  sessionStorage.removeItem(PREFIX + key);
}

const hideNotices = (form) => $$(".restored, .changed-elsewhere", form).forEach((notice) => (notice.hidden = true));
const restoredBefore = new WeakSet();

/** Shows the form as it was left, or as the server drew it if nothing is unsaved. Returns whether there was a draft. */
export function restoreDraft(form) {
  const [drawn, notice] = [defaultsOf(form), $(".restored", form)];
  if (!isEdited(form)) dropDraft(keyOf(form));
  fill(form, drafts.get(keyOf(form))?.mine ?? drawn);
  if (notice) {
    $("button", notice).onclick = () => {
      dropDraft(keyOf(form));
      hideNotices(form);
      fill(form, drawn);
      form.dispatchEvent(new Event("refilled"));
    };
  }
  if (isEdited(form) && !restoredBefore.has(form)) {
    form.closest("details")?.setAttribute("open", "");
    notice?.removeAttribute("hidden");
  }
  restoredBefore.add(form);
  return isEdited(form);
}

const restoreView = () => $$(`#view ${KEPT}`).forEach(restoreDraft);
document.addEventListener("view-refreshed", restoreView);
restoreView();

// Not while capturing: the form's own listeners may still fill in other fields.
document.addEventListener("input", ({ target }) => target.form?.matches(KEPT) && keep(target.form));

const sendings = new WeakMap();

/** Notes what is being sent, to tell it from what is typed before the answer comes. */
export function recordSending(form) {
  sendings.set(form, { sent: valuesOf(form), draft: drafts.get(keyOf(form)) });
}

on("done", KEPT, (form, { target }) => {
  if (target !== form) return;
  const { sent, draft } = sendings.get(form);
  const now = [draft, undefined].includes(drafts.get(keyOf(form))) ? sent : valuesOf(form);
  const [base, mine, blank] = [{ ...sent }, { ...now }, defaultsOf(form)];
  for (const name of differing(blank, sent).filter((each) => !form.dataset.savedAt || isPrivate(form, each))) {
    base[name] = blank[name];
    mine[name] = same(now[name], sent[name]) ? blank[name] : now[name]?.map((text) => withoutStart(text, sent[name]?.[0]));
  }
  fill(form, mine);
  keep(form, base);
  hideNotices(form);
});

const withoutStart = (text, start = "") => (text.startsWith(start) ? text.slice(start.length).trimStart() : text);

// The page for something that was deleted shows what had been typed about it.
const subjectOf = (path = "") => path.split("/", 3).join("/");
for (const { page, typed = [] } of $("#left-behind") ? drafts.values() : []) {
  for (const { label, value } of subjectOf(page) === subjectOf(location.pathname) ? typed : []) {
    const field = Object.assign(document.createElement("label"), { className: "field" });
    field.append(label, Object.assign(document.createElement("textarea"), { value, readOnly: true }));
    $("#left-behind").append(field);
    $("#left-behind").hidden = false;
  }
}
