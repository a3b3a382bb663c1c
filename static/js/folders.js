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
