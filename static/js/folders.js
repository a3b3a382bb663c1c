// Offers recent folders, and completes a path as it is typed.
import { on, request } from "./dom.js";

async function complete(input) {
  const typed = input.value;
  const query = new URLSearchParams({ workspace: typed, host: input.form.elements.host?.value ?? "local" });
  const response = await request(`/dialog/folders?${query}`).catch(() => null);
  if (response?.ok && input.value === typed) input.list.innerHTML = await response.text();
}

on("focus", "[data-completes-folders]", complete);
on("input", "[data-completes-folders]", complete);

/** Moves the typed folder into the list of a group's folders, ready for the next one. */
function addToGroup(form) {
  const { another_workspace: typed, more_workspaces: list } = form.elements;
  list.value = [list.value.trim(), typed.value.trim()].filter(Boolean).join("\n");
  typed.value = "";
  list.dispatchEvent(new Event("input", { bubbles: true }));
  typed.focus();
}

on("click", "#add-to-group", (button) => addToGroup(button.form));
on("keydown", "[name=another_workspace]", (input, event) => {
  if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
  event.preventDefault();
  addToGroup(input.form);
});
