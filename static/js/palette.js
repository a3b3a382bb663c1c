// The command palette: the server's commands, and every action that can be seen in the open view.
import { $, $$, on, request, serialized, toast } from "./dom.js";

const palette = $("#palette");
const input = $("input", palette);
const list = $("#commands");
let listedFor = null;
let enterPressed = false;

/** Text as it is compared: in lower case, with a space before and after each word, and no colons. */
const plain = (text) => ` ${text.toLowerCase().replace(/[\s:]+/g, " ").trim()} `;
const subjectOf = (option) => plain(option.dataset.subject ?? option.textContent);
const hasTwin = (option, all) => all.some((other) => other !== option && other.textContent === option.textContent);

const refresh = serialized(async () => {
  const typed = input.value;
  const html = await (await request(`/palette?${new URLSearchParams({ q: typed })}`)).text();
  if (typed !== input.value || !palette.open) return;
  list.innerHTML = html;
  const all = [...actionsOfTheView(), ...list.children];
  const matches = bestFirst(all, plain(typed));
  list.replaceChildren(...matches.map((option, number) => Object.assign(option, { id: `command-${number}`, tabIndex: -1 })));
  for (const option of matches) option.classList.toggle("twin", hasTwin(option, matches));
  htmx.process(list);
  select(isClearlyMeant(matches[0], all, plain(typed)) ? matches[0] : null);
  $("#no-commands").textContent = matches.length ? "" : "No matching commands";
  listedFor = typed;
  if (enterPressed) runSelected();
});

/** The options that have every word: the one typed in full, those whose subject was, those whose words start so, the rest. */
function bestFirst(options, typed) {
  const words = typed.trim().split(" ");
  const rank = (option, label = plain(option.textContent)) =>
    [label === typed, typed.endsWith(subjectOf(option)), words.every((word) => label.includes(` ${word}`)), true].indexOf(true);
  const matches = options.filter((option) => words.every((word) => plain(option.textContent).includes(word)));
  return matches.sort((one, other) => rank(one) - rank(other));
}

/** Enter must not guess between two of one name, or take “Deploy prod” because “Deploy” lacks the command. */
function isClearlyMeant(best, all, typed) {
  if (!best || !typed.trim() || hasTwin(best, all)) return false;
  const isNamed = (option) => typed.endsWith(subjectOf(option));
  return isNamed(best) || !all.some((option) => option.matches("[data-automation]") && isNamed(option));
}

const labelOf = (control) => control.ariaLabel ?? control.textContent.trim().replace(/\s+/g, " ");

/** Leaves out the buttons of rows, and any that share a label, since the list could not say what they act on. */
function actionsOfTheView() {
  const controls = $$("#view :is(button, .button, .subtabs a):not(:disabled, .run *, .comment *, .diff *)");
  const options = controls.filter((control) => control.checkVisibility({ visibilityProperty: true })).map((control) => {
    const [option, label] = [document.createElement("button"), labelOf(control)];
    const ownerNow = () => control.closest("form[aria-label]")?.ariaLabel ?? "This View";
    const meaningNow = () => [control.isConnected, ownerNow(), labelOf(control)].join();
    const meaning = meaningNow();
    Object.assign(option, { role: "option", textContent: `${ownerNow()}: ${label}` });
    option.dataset.subject = label;
    // A live update may have put the button to another use.
    option.onclick = () => (meaningNow() === meaning ? control.click() : toast(`“${label}” is no longer there.`, { error: true }));
    return option;
  });
  return options.filter((option) => !hasTwin(option, options));
}

function select(option) {
  $("[aria-selected=true]", list)?.setAttribute("aria-selected", "false");
  option?.setAttribute("aria-selected", "true");
  option?.scrollIntoView({ block: "nearest" });
  input.setAttribute("aria-activedescendant", option?.id ?? "");
}

/** Enter may come before the list has caught up with the typing. */
function runSelected() {
  enterPressed = listedFor !== input.value;
  if (!enterPressed) $("[aria-selected=true]", list)?.click();
}

function open() {
  if ($("dialog[open]")) return;
  [input.value, listedFor, enterPressed] = ["", null, false];
  list.replaceChildren();
  $("#no-commands").replaceChildren();
  palette.showModal();
  refresh();
}

document.addEventListener("keydown", (event) => {
  const isChord = event.key?.toLowerCase() === "k" && (event.ctrlKey || event.metaKey) && !event.shiftKey && !event.altKey;
  if (event.key !== "F1" && !isChord) return;
  event.preventDefault();
  open();
});
on("click", "[data-palette]", open);
on("click", "#palette", (_, { target }) => target === input || palette.close());

input.addEventListener("input", () => {
  enterPressed = false;
  refresh();
});
input.addEventListener("keydown", (event) => {
  const selected = $("[aria-selected=true]", list);
  if (event.isComposing) return;
  if (event.key === "ArrowDown") select(selected?.nextElementSibling ?? list.firstElementChild);
  else if (event.key === "ArrowUp") select(selected?.previousElementSibling ?? list.lastElementChild);
  else if (event.key === "Enter") runSelected();
  else return;
  event.preventDefault();
});
