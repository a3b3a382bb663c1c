// Comments on lines: the form for one, and a copy of each waiting comment under its line.
import { $, $$, on, toast } from "../dom.js";
import { drafts, dropDraft, keep, restoreDraft } from "../drafts.js";

const buttonFor = ({ file, side, line }) => $(`#file-${file} button[data-side=${side}][data-line="${line}"]`);

/** The cell under a line that holds its comments, made if need be. Null while the line is not shown. */
function threadAt(place) {
  const row = buttonFor(place)?.closest("tr");
  if (!row) return null;
  if (!row.nextElementSibling?.matches(".thread")) {
    const thread = row.parentElement.insertRow(row.sectionRowIndex + 1);
    thread.className = "thread";
    thread.insertCell().colSpan = row.cells.length;
  }
  return row.nextElementSibling.cells[0];
}

/** `forms` are those that were open in a diff that has just been drawn anew. */
export function placeComments(forms = []) {
  const waiting = new Map($$("#waiting-comments .comment").map((comment) => [comment.dataset.comment, comment]));
  for (const copy of $$("#diffs div.comment")) {
    const { comment } = copy.dataset;
    if (waiting.has(comment) && $("p", waiting.get(comment)).textContent === $("p", copy).textContent) waiting.delete(comment);
    else copy.remove();
  }
  for (const comment of waiting.values()) {
    const copy = Object.assign(document.createElement("div"), { className: "comment" });
    Object.assign(copy.dataset, comment.dataset);
    copy.append(...comment.cloneNode(true).children);
    threadAt(comment.dataset)?.append(copy);
    htmx.process(copy);
  }
  for (const form of forms.filter(({ isConnected }) => !isConnected)) {
    (threadAt(form.dataset) ?? $(`#file-${form.dataset.file} .lines`))?.append(form);
  }
}

const KEY_START = `comment ${$("#change").dataset.url} `;

/**
 * Opens a form again for each comment that was typed and not added. `reveal` unfolds a file's section.
 * Where the file's diff has been replaced since, the text goes to the message.
 */
export function restoreComments(reveal) {
  const [message, open] = [$("#review-message"), $$("form.comment").map(({ dataset }) => dataset.draft)];
  for (const [key, { about, typed }] of drafts) {
    if (!key.startsWith(KEY_START) || !typed.length || open.includes(key)) continue;
    const section = $(`#file-${about.file}`);
    if (section) {
      reveal(section);
      const form = newForm(about, key);
      restoreDraft(form);
      (threadAt(about) ?? $(".lines", section)).append(form);
      htmx.process(form);
    } else if (message) {
      message.value = `${message.value}\n${about.path}: ${typed[0].value}`.trim();
      keep(message.form);
      dropDraft(key);
      toast("A file changed while you were commenting on it. Your text is now in the message below.");
    }
  }
}

/** With `place.comment`, the form edits that waiting comment. */
function newForm(place, key = KEY_START + Math.random()) {
  const form = $("#blank-comment").content.firstElementChild.cloneNode(true);
  const address = `/api/v1${$("#change").dataset.url}/comments`;
  Object.assign(form.dataset, { draft: key, path: $(`#file-${place.file} strong`).textContent });
  setPlace(form, place);
  if (place.comment) {
    form.setAttribute("hx-patch", `${address}/${place.comment}`);
    form.dataset.comment = place.comment;
    form.classList.add("editing");
    form.elements.text.defaultValue = $(`#waiting-comments [data-comment="${place.comment}"] p`)?.textContent ?? "";
    for (const field of $$("[type=hidden]", form)) field.disabled = true;
    $("label > span", form).textContent = "Comment";
    $("button", form).textContent = "Save Comment";
  } else {
    form.setAttribute("hx-post", address);
  }
  return form;
}

function openForm(place, insert) {
  const form = newForm(place);
  insert(form);
  htmx.process(form);
  form.elements.text.selectionStart = form.elements.text.textLength;
  form.elements.text.focus();
}

function setPlace(form, { file, side, line, start = line }) {
  Object.assign(form.dataset, { file, side, line, start });
  for (const [name, value] of Object.entries({ path: file, side, line, start_line: start })) form.elements[name].value = value;
  const lines = start === line ? `line ${line}` : `lines ${start} to ${line}`;
  $("label > span", form).textContent = `Comment on ${side === "old" ? "old " : ""}${lines}`;
}

// With Shift, a click stretches the open form's lines to this one.
on("click", "[data-can-comment] .diff button[data-line]", (button, { shiftKey }) => {
  const section = button.closest(".file");
  const place = { file: section.id.replace("file-", ""), side: button.dataset.side, line: Number(button.dataset.line) };
  const forms = $$(`form.comment[data-side=${place.side}]:not(.editing)`, section);
  const open = shiftKey ? forms.at(-1) : forms.find(({ dataset }) => Number(dataset.line) === place.line);
  if (!open) return openForm(place, (form) => threadAt(place).append(form));
  if (shiftKey) {
    const ends = [place.line, Number(open.dataset.start)];
    setPlace(open, { ...place, start: Math.min(...ends), line: ends[0] < ends[1] ? Number(open.dataset.line) : ends[0] });
    threadAt(open.dataset).append(open);
    keep(open);
  }
  open.elements.text.focus();
});

on("click", "#diffs [data-edits-comment]", (button) => {
  const copy = button.closest(".comment");
  openForm(copy.dataset, (form) => copy.after(form));
});

function closeForm(form) {
  buttonFor(form.dataset)?.focus();
  dropDraft(form.dataset.draft);
  form.remove();
}

on("click", "form.comment [data-cancels]", (button) => closeForm(button.form));
on("keydown", "form.comment textarea", ({ form, value }, { key }) => key === "Escape" && !value.trim() && closeForm(form));

// A comment that is typed and not added would be left out of the follow-up unnoticed.
on("click", "#send-comments", (_, event) => {
  const unfinished = $$("form.comment textarea").find(({ value }) => value.trim());
  if (!unfinished) return;
  event.preventDefault();
  unfinished.focus();
  toast("Add or cancel this comment first.");
});

// Tab stops once in each file, and the arrows go from line to line.
on("keydown", ".diff button[data-line]", (button, event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const buttons = $$("button[data-line]", button.closest(".lines")).filter(
    (each) => each === button || !each.matches(".context > [data-side=old]"),
  );
  buttons[buttons.indexOf(button) + step]?.focus();
});
