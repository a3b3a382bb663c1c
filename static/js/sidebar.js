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
  if ($("#plugin-templates[open] .new-marker")) request("/api/v1/templates/seen", { method: "POST" }).catch(() => {});
}

filter.addEventListener("input", refreshFrame);
on("toggle", "#plugin-templates", reportTemplatesSeen);
on("click", "#more-cards", (button) => {
  cards = button.dataset.cards;
  refreshFrame();
});

// On a phone the sidebar covers the view, so each page starts without it. Keep this width as in layout.css.
const onPhone = matchMedia("(width < 700px)");
const toggle = $("#toggle-sidebar");
const announce = () => (toggle.ariaExpanded = $("#sidebar").checkVisibility());

toggle.addEventListener("click", () => {
  const { classList } = document.body;
  if (onPhone.matches) classList.toggle("sidebar-over-view");
  // A cookie, so that the next page is drawn without the sidebar from the start.
  else document.cookie = `dawnrun-sidebar=${classList.toggle("sidebar-closed") ? "closed" : "open"}; path=/; max-age=31536000; samesite=lax`;
  announce();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "b" || !(event.ctrlKey || event.metaKey) || event.target.matches("input, textarea")) return;
  event.preventDefault();
  toggle.click();
});
onPhone.addEventListener("change", announce);
announce();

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
