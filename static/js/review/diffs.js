// A section for each file. Its diff is fetched when the section is open and near the screen.
import { $, $$, on, request, serialized, toast } from "../dom.js";
import { placeComments, rescueDrafts } from "./comments.js";
import { linkToEditor } from "./editor.js";
import { filterFiles } from "./files.js";

const LINE_PX = 19;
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
    $(".counts", file.section).replaceChildren(...file.facts.map((fact) => fact.cloneNode(true)));
    file.row.classList.toggle("viewed", viewed.has(viewedKey(file)));
  }
  for (const section of earlier.values()) {
    rescueDrafts(section);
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
  filterFiles();
  showLayout();
}

function newSection(file) {
  const section = $("#blank-file").content.firstElementChild.cloneNode(true);
  const [added, removed] = file.facts.slice(-2).map(({ textContent }) => Math.abs(parseInt(textContent)) || 0);
  const isViewed = viewed.has(viewedKey(file));
  section.id = `file-${file.id}`;
  section.classList.add(file.status);
  section.style.setProperty("--guessed-height", `${Math.min(added + (removed ?? 0) + 4, 60) * LINE_PX}px`);
  $("strong", section).textContent = $("[data-opens]", section).dataset.opens = file.path;
  $("[data-viewed]", section).checked = isViewed;
  setOpen(section, !file.isGenerated && !isViewed);
  watcher.observe(section);
  return section;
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
    linkToEditor(section);
    if (!$(".lines", section).hidden && section.dataset.loaded !== queryFor(section)) await load(section);
  }
});

async function load(section, start = 0) {
  const [lines, query] = [$(".lines", section), queryFor(section)];
  const response = await request(`${$("#change").dataset.url}/changes/files/${fileOf.get(section).id}?${query}&start=${start}`);
  const text = await response.text();
  const drafts = $$("form.comment", lines);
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
  placeComments(drafts);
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
  section.hidden = false;
  toggle(section, true);
  section.scrollIntoView();
  $(".folds", section).focus({ preventScroll: true });
});
