// A section for each file. Its diff is fetched when the section is open and near the screen.
import { $, $$, on, request, serialized, toast } from "../dom.js";
import { placeComments } from "./comments.js";
import { linkToEditor } from "./editor.js";
import { filterFiles } from "./files.js";

const LINE_PX = 19;
// Of more files than this, each is only a blank of about its height until it comes near the screen.
const FILLED_AT_ONCE = 50;
const VIEWED_KEPT = 5000;
const container = $("#diffs");
const isNarrow = matchMedia("(width < 700px)");
const fileOf = new WeakMap();
const nearTheScreen = new Set();
// A file's id changes with its diff, so a file that a follow-up edits is no longer viewed.
const viewed = new Set(JSON.parse(localStorage.getItem("viewed-files") ?? "[]"));
const viewedKey = ({ id }) => `${$("#run").dataset.run}:${id}`;

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) nearTheScreen[isIntersecting ? "add" : "delete"](target);
    nearTheScreen.forEach(fill);
    loadWhatIsNear();
  },
  { root: $("#view"), rootMargin: "800px" },
);

/** A file whose diff is the same keeps its section, as the user left it. */
export function showDiffs(files) {
  const earlier = new Map([...container.children].map((section) => [section.id, section]));
  for (const file of files) {
    file.section = earlier.get(`file-${file.id}`) ?? newSection(file);
    earlier.delete(file.section.id);
    fileOf.set(file.section, file);
    if (file.section.hasChildNodes()) showCounts(file);
    file.row.classList.toggle("viewed", viewed.has(viewedKey(file)));
  }
  for (const section of earlier.values()) {
    watcher.unobserve(section);
    nearTheScreen.delete(section);
    section.remove();
  }
  // Moving a section that is in its place would take the focus from a comment in it.
  let next = container.firstElementChild;
  for (const { section } of files) {
    if (section === next) next = next.nextElementSibling;
    else container.insertBefore(section, next);
  }
  for (const { section } of files.slice(0, FILLED_AT_ONCE)) fill(section);
  filterFiles();
  showLayout();
}

const startsOpen = (file) => !file.isGenerated && !viewed.has(viewedKey(file));

function newSection(file) {
  const section = document.createElement("section");
  const lines = file.facts.slice(-2).reduce((sum, { textContent }) => sum + (Math.abs(Number(textContent)) || 0), 0);
  section.id = `file-${file.id}`;
  section.className = `file review-box ${file.status}`;
  section.style.setProperty("--guessed-height", `${startsOpen(file) ? Math.min(lines + 4, 60) * LINE_PX : 0}px`);
  watcher.observe(section);
  return section;
}

function fill(section) {
  if (section.hasChildNodes()) return;
  const file = fileOf.get(section);
  section.append($("#blank-file").content.cloneNode(true));
  $("strong", section).textContent = $("[data-opens]", section).dataset.opens = file.path;
  $("[data-viewed]", section).checked = viewed.has(viewedKey(file));
  showCounts(file);
  setOpen(section, startsOpen(file));
  linkToEditor(section);
}

function showCounts({ section, facts }) {
  $(".counts", section).replaceChildren(...facts.map((fact) => fact.cloneNode(true)));
}

function setOpen(section, isOpen) {
  $(".folds", section).ariaExpanded = isOpen;
  $(".lines", section).hidden = !isOpen;
}

const isSplit = () => localStorage.getItem("diff-layout") === "split" && !isNarrow.matches;

function showLayout() {
  for (const button of $$("#layout button")) button.ariaPressed = (button.value === "split") === isSplit();
  loadWhatIsNear();
}

const queryFor = (section) => `split=${isSplit()}&whole=${$("[data-shows-whole]", section).ariaPressed}`;

const loadWhatIsNear = serialized(async () => {
  for (const section of nearTheScreen) {
    if (!$(".lines", section).hidden && section.dataset.loaded !== queryFor(section)) await load(section);
  }
});

async function load(section, start = 0) {
  const [lines, query] = [$(".lines", section), queryFor(section)];
  const response = await request(`${$("#change").dataset.url}/changes/files/${fileOf.get(section).id}?${query}&start=${start}`);
  const text = await response.text();
  const forms = $$("form.comment", lines);
  if (response.ok && start) {
    $("[data-more]", lines)?.parentElement.remove();
    lines.insertAdjacentHTML("beforeend", text);
  } else if (response.ok) {
    lines.innerHTML = text;
  } else if (section.dataset.loaded) {
    $("[data-shows-whole]", section).ariaPressed = false;
    toast(messageIn(text), { error: true });
  } else {
    lines.replaceChildren(Object.assign(document.createElement("p"), { className: "muted", textContent: messageIn(text) }));
  }
  section.dataset.loaded = response.ok ? query : queryFor(section);
  $("[data-line]", lines)?.setAttribute("tabindex", "0");
  placeComments(forms);
  linkToEditor(section);
}

function messageIn(refusal) {
  try {
    return JSON.parse(refusal).message;
  } catch {
    return "Dawnrun met a fault. Its log has more.";
  }
}

function toggle(section, isOpen) {
  setOpen(section, isOpen);
  if (section.getBoundingClientRect().top < $("#view").getBoundingClientRect().top) section.scrollIntoView();
  loadWhatIsNear();
}

export function reveal(section) {
  section.hidden = false;
  fill(section);
  toggle(section, true);
}

on("click", ".file .folds", (button) => toggle(button.closest(".file"), button.ariaExpanded !== "true"));

on("click", "[data-shows-whole]", (button) => {
  button.ariaPressed = button.ariaPressed !== "true";
  toggle(button.closest(".file"), true);
});

on("click", "[data-more]", (button) => {
  button.disabled = true;
  load(button.closest(".file"), Number(button.dataset.more)).finally(() => (button.disabled = false));
});

on("change", "[data-viewed]", (box) => {
  const file = fileOf.get(box.closest(".file"));
  viewed[box.checked ? "add" : "delete"](viewedKey(file));
  localStorage.setItem("viewed-files", JSON.stringify([...viewed].slice(-VIEWED_KEPT)));
  file.row.classList.toggle("viewed", box.checked);
  toggle(file.section, !box.checked);
});

on("click", "#layout button", ({ value }) => {
  localStorage.setItem("diff-layout", value);
  showLayout();
});
isNarrow.addEventListener("change", showLayout);

on("click", 'a[href^="#file-"]', (link, event) => {
  event.preventDefault();
  const section = $(link.getAttribute("href"));
  if (!section) return toast("That file has changed since the comment was written. The agent still gets its lines.");
  reveal(section);
  section.scrollIntoView();
  $(".folds", section).focus({ preventScroll: true });
});
