// Links that open the run's folder, or one of its files, in the editor that this browser has chosen.
import { $, $$, on } from "../dom.js";

const chosenEditor = () => localStorage.getItem("editor") ?? "vscode";

/** A link's `data-opens` is a path in the run's folder. A file opens at its first changed line. */
export function linkToEditor(root) {
  const { folder } = $("#change").dataset;
  for (const link of folder ? $$("[data-opens]", root) : []) {
    const path = [...folder.split("/"), ...link.dataset.opens.split("/").filter(Boolean)].map(encodeURIComponent).join("/");
    const line = $(".added > [data-side=new]", root)?.dataset.line;
    link.href = `${chosenEditor()}://file${path}${line ? `:${line}` : ""}`;
  }
}

export function linkAllToEditor() {
  $$("#review-tools, .file:not(:empty)").forEach(linkToEditor);
  for (const choice of $$("#editor")) choice.value = chosenEditor();
}

on("change", "#editor", ({ value }) => {
  localStorage.setItem("editor", value);
  linkAllToEditor();
});
