// The sidebar keeps its filter, its open sections and its scroll position from view to view.
import { $, $$, on, request, serialized, swap } from "./dom.js";

const filter = $("#filter");
const scroller = $("#sidebar-scroll");
const kept = JSON.parse(sessionStorage.getItem("sidebar")) ?? {};
const hasCards = Boolean($(".card"));
let cards = kept.cards;

export const refreshFrame = serialized(async () => {
  const response = await request(`/chrome?${new URLSearchParams({ filter: filter.value, ...(cards && { cards }) })}`);
  if (response.ok) await swap(scroller, await response.text(), "none");
  reportTemplatesSeen();
}, 200);

function reportTemplatesSeen() {
  if ($("#plugin-templates[open] .new-marker")) request("/templates/seen", { method: "POST" }).catch(() => {});
}

filter.addEventListener("input", refreshFrame);
on("toggle", "#plugin-templates", reportTemplatesSeen);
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
