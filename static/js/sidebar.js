// The sidebar keeps its filter, its open sections and its scroll position from view to view.
import { $, $$, ask, inTurn, on, swap } from "./dom.js";

const filter = $("#filter");
const scroller = $("#sidebar-scroll");
const kept = JSON.parse(sessionStorage.getItem("sidebar")) ?? {};
const hasCards = Boolean($(".card"));
let cards = kept.cards;

export const refreshFrame = inTurn(async () => {
  const response = await ask(`/chrome?${new URLSearchParams({ filter: filter.value, ...(cards && { cards }) })}`);
  if (response.ok) await swap(scroller, await response.text(), "none");
  seeTemplates();
}, 200);

function seeTemplates() {
  if ($("#plugin-templates[open] .new-marker")) ask("/templates/seen", { method: "POST" }).catch(() => {});
}

filter.addEventListener("input", refreshFrame);
on("toggle", "#plugin-templates", seeTemplates);
on("click", "#more-cards", (button) => {
  cards = button.dataset.cards;
  refreshFrame();
});

addEventListener("pagehide", () => {
  const open = $$(".section[open]").map((section) => section.id);
  const state = { filter: filter.value, cards, open, hasCards, scroll: scroller.scrollTop };
  sessionStorage.setItem("sidebar", JSON.stringify(state));
});

filter.value = kept.filter ?? "";
if (kept.hasCards === hasCards) {
  for (const section of $$(".section")) section.open = kept.open.includes(section.id);
  scroller.scrollTop = kept.scroll;
}
