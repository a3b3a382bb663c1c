// Menus are popovers, so the browser opens and dismisses them. This places them and adds the arrow keys.
import { $, $$, on } from "./dom.js";

on("beforetoggle", ".menu", (menu, event) => {
  if (event.newState === "open") requestAnimationFrame(() => open(menu));
});

function open(menu) {
  const button = $(`[popovertarget="${menu.id}"]`).getBoundingClientRect();
  const fitsBelow = button.bottom + menu.offsetHeight < innerHeight;
  const left = Math.min(button.left, innerWidth - menu.offsetWidth - 8);
  // A style sheet, since a live update would take an inline style away.
  placing.replaceSync(`.menu { left: ${left}px; top: ${fitsBelow ? button.bottom : button.top - menu.offsetHeight}px }`);
  $("[role=menuitem]", menu).focus();
}

const placing = new CSSStyleSheet();
document.adoptedStyleSheets.push(placing);

on("click", ".menu [role=menuitem]", (item) => item.closest(".menu").hidePopover());

on("keydown", ".menu", (menu, event) => {
  const items = $$("[role=menuitem]", menu);
  const at = items.indexOf(document.activeElement);
  const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
  if (event.key === "Tab") menu.hidePopover();
  if (to === undefined) return;
  event.preventDefault();
  items.at(to % items.length).focus();
});
