// Live updates. Each tab has one event stream that says what changed; the page fetches that and morphs it in.
import { $, request, serialized, swap } from "./dom.js";
import { keepScrolledToEnd, refreshSession } from "./session.js";
import { refreshFrame } from "./sidebar.js";

// For "next in 3 h", plugins edited on disk, and a scheduler that has stalled.
const FALLBACK_REFRESH_MS = 20_000;
const view = $("#view");
let stream;

/** True while this view's subject is being deleted, when fetching it again would give a 404. */
const isLeaving = () => $("[data-verb=Delete].htmx-request, body.leaving");

export const refreshView = serialized(async () => {
  if (isLeaving()) return;
  const url = location.href;
  const response = await request(url);
  // It was deleted elsewhere.
  if (response.status === 404) return location.replace("/");
  if (!response.ok || url !== location.href) return;
  const html = await response.text();
  await keepScrolledToEnd(() => swap(view, html, "innerMorph"));
  reportRead();
}, 200);

export function refreshAll() {
  refreshFrame();
  refreshSession();
  if (view.dataset.live) refreshView();
}

/** Tell the server that this run has been read, since the GET that showed it changes nothing. */
function reportRead() {
  const run = $("#run");
  if (!run?.hasAttribute("data-unread") || document.hidden || run.dataset.keptSeen) return;
  run.dataset.keptSeen = "yes";
  request(`/runs/${run.dataset.run}/mark/read`, { method: "POST" }).catch(() => {});
}

function connect() {
  const run = $("#run")?.dataset.run;
  stream?.close();
  stream = new EventSource(`/stream?${new URLSearchParams({ topics: view.dataset.live, ...(run && { run }) })}`);
  stream.onopen = () => {
    document.body.classList.remove("disconnected");
    refreshAll();
  };
  stream.onerror = () => document.body.classList.add("disconnected");
  stream.onmessage = ({ data }) => {
    const topics = data.split(" ");
    if (topics.some((topic) => topic.startsWith("session:"))) refreshSession();
    // A topic with a colon is about one run or automation, and the frame shows them all.
    if (topics.some((topic) => !topic.includes(":"))) refreshFrame();
    if (view.dataset.live.split(" ").some((topic) => topics.includes(topic))) refreshView();
  };
}

// A browser allows six connections to a host, so hidden tabs give theirs up.
document.addEventListener("visibilitychange", () => (document.hidden ? stream?.close() : connect()));
setInterval(() => document.hidden || refreshAll(), FALLBACK_REFRESH_MS);
if (!document.hidden) connect();
reportRead();
