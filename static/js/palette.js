// The command palette: the server's commands, and every action of the view that is open.
import { $, $$, on, request, serialized } from "./dom.js";

const palette = $("#palette");
const input = $("input", palette);
const list = $("#commands");
let listedFor = null;
let enterPressed = false;

const refresh = serialized(async () => {
  const typed = input.value;
  const html = await (await request(`/palette?${new URLSearchParams({ q: typed })}`)).text();
  if (typed !== input.value) return;
  list.innerHTML = html;
  list.prepend(...actionsOfTheView());
  const words = typed.toLowerCase().split(/\s+/);
  for (const [number, option] of [...list.children].entries()) {
    Object.assign(option, { id: `command-${number}`, tabIndex: -1 });
    if (!words.every((word) => option.textContent.toLowerCase().includes(word))) option.remove();
  }
  htmx.process(list);
  select(list.firstElementChild);
  $("#no-commands").textContent = list.children.length ? "" : "No matching commands";
  listedFor = typed;
  if (enterPressed) runSelected();
});

function actionsOfTheView() {
  const controls = $$("#view :is(button, .button, .subtabs a):not(:disabled, .run *)");
  return controls.map((control) => {
    const option = document.createElement("button");
    const owner = control.closest("form[aria-label]")?.ariaLabel ?? "This View";
    option.role = "option";
    option.textContent = `${owner}: ${control.ariaLabel ?? control.textContent.trim().replace(/\s+/g, " ")}`;
    option.onclick = () => control.click();
    return option;
  });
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
  if (event.key !== "F1" && !(event.key.toLowerCase() === "k" && (event.ctrlKey || event.metaKey))) return;
  event.preventDefault();
  open();
});
on("click", "[data-palette]", open);
on("click", "#palette", (_, { target }) => target === input || palette.close());

input.addEventListener("input", refresh);
input.addEventListener("keydown", (event) => {
  const selected = $("[aria-selected=true]", list);
  if (event.key === "ArrowDown") select(selected?.nextElementSibling ?? list.firstElementChild);
  else if (event.key === "ArrowUp") select(selected?.previousElementSibling ?? list.lastElementChild);
  else if (event.key === "Enter") runSelected();
  else return;
  event.preventDefault();
});
