// Comments on lines: the form for one, and a copy of each waiting comment under its line.
import { $, $$, on, toast } from "../dom.js";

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

/** `drafts` are the open forms of a diff that was just drawn anew. */
export function placeComments(drafts = []) {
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
  for (const form of drafts.filter(({ isConnected }) => !isConnected)) {
    (threadAt(form.dataset) ?? $(`#file-${form.dataset.file} .lines`))?.append(form);
  }
}

/** When a file's diff is replaced, what was typed there goes to the message, so that it is not lost. */
export function rescueDrafts(section) {
  const message = $("#review-message");
  for (const { value } of $$("form.comment textarea", section).filter(({ value }) => message && value.trim())) {
    message.value = `${message.value}\n${$("strong", section).textContent}: ${value}`.trim();
    toast("A file changed while you were commenting on it. Your text is now in the message below.");
  }
}

function openForm(place, method, path) {
  const form = $("#blank-comment").content.firstElementChild.cloneNode(true);
  form.setAttribute(`hx-${method}`, `/api/v1${$("#change").dataset.url}${path}`);
  setPlace(form, place);
  threadAt(place).append(form);
  htmx.process(form);
  form.elements.text.focus();
  return form;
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
  if (!open) return openForm(place, "post", "/comments");
  if (shiftKey) {
    const ends = [place.line, Number(open.dataset.start)];
    setPlace(open, { ...place, start: Math.min(...ends), line: ends[0] < ends[1] ? Number(open.dataset.line) : ends[0] });
    threadAt(open.dataset).append(open);
  }
  open.elements.text.focus();
});

on("click", "#diffs [data-edits-comment]", (button) => {
  const copy = button.closest(".comment");
  const form = openForm(copy.dataset, "patch", `/comments/${copy.dataset.comment}`);
  form.classList.add("editing");
  for (const field of $$("[type=hidden]", form)) field.disabled = true;
  form.elements.text.value = $("p", copy).textContent;
  $("label > span", form).textContent = "Comment";
  $("button", form).textContent = "Save Comment";
  copy.after(form);
  form.elements.text.focus();
});

function closeForm(form) {
  buttonFor(form.dataset)?.focus();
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
