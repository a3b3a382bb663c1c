// The Inbox and lists of findings: selecting rows, folding them, and the questions of Snooze and Dismiss.
import { $, $$, on, request } from "./dom.js";
import { restoreDraft } from "./drafts.js";
import { refreshView } from "./live.js";

const LOOK_EVERY_MS = 60_000;
const selected = () => $$("[form=chosen]:checked");

function showSelection() {
  const bar = $("#chosen");
  if (!bar) return;
  const items = selected().map((box) => box.value);
  const words = `${items.length} selected`;
  bar.hidden = !items.length;
  // Writing the same words again would wake the observer below.
  if ($("#chosen-count").textContent !== words) $("#chosen-count").textContent = words;
  for (const button of $$("[data-for-findings]", bar)) button.hidden = !items.some((item) => item.startsWith("finding"));
}

let lastTicked;
on("click", "[form=chosen]", (box, event) => {
  const boxes = $$("[form=chosen]");
  if (event.shiftKey && boxes.includes(lastTicked)) {
    const [from, to] = [boxes.indexOf(lastTicked), boxes.indexOf(box)].sort((a, b) => a - b);
    for (const between of boxes.slice(from, to + 1)) between.checked = box.checked;
  }
  lastTicked = box;
  showSelection();
});
on("reset", "#chosen", () => setTimeout(showSelection));
// A live update may take a selected row away.
new MutationObserver(showSelection).observe($("#view"), { childList: true, subtree: true });

const nameOf = (item) => $(`[value="${item}"][data-name]`).dataset.name;

let askedBy;
on("click", "[data-asks]", (button) => {
  const form = $(`#${button.dataset.asks} form`);
  const items = button.value ? [button.value] : selected().map((box) => box.value);
  form.setAttribute("hx-vals", JSON.stringify({ items }));
  form.dataset.draft = `${button.dataset.asks} ${items}`;
  restoreDraft(form);
  $("[data-names]", form).replaceChildren(...items.map((item) => Object.assign(document.createElement("li"), { textContent: nameOf(item) })));
  askedBy = button;
  form.closest("dialog").showModal();
});
on("click", ".triage [data-cancels]", (button) => button.closest("dialog").close());
on("done", ".triage", (dialog) => {
  dialog.close();
  askedBy.dispatchEvent(new Event("answered"));
});
for (const type of ["done", "answered"]) on(type, "#chosen", (bar) => bar.reset());
// Enter on a row's checkbox would submit the bar, and load the page again.
on("submit", "#chosen", (_, event) => event.preventDefault());

// The address says which rows are unfolded, so they stay so through live updates, Back and reload.
on("click", "[data-folds]", (link, event) => {
  event.preventDefault();
  const query = new URLSearchParams(location.search);
  for (const name of ["fold", "unfold"]) query.delete(name, link.dataset.folds);
  query.append(link.ariaExpanded === "true" ? "fold" : "unfold", link.dataset.folds);
  history.replaceState(null, "", `?${query}`);
  refreshView();
});
on("keydown", "[data-folds]", (link, event) => {
  const opposite = link.ariaExpanded === "true" ? "ArrowLeft" : "ArrowRight";
  if (event.key !== " " && event.key !== opposite) return;
  event.preventDefault();
  link.click();
});

/** A tab that merely stands open is not being looked at, so only arriving or using it counts. */
let lookedAt = -Infinity;
function reportLook() {
  if (!$("#inbox #since") || document.hidden || Date.now() - lookedAt < LOOK_EVERY_MS) return;
  lookedAt = Date.now();
  request("/api/v1/inbox/seen", { method: "POST", keepalive: true }).catch(() => {});
}
for (const type of ["visibilitychange", "pointerdown", "keydown"]) document.addEventListener(type, reportLook);
reportLook();
