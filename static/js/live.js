// Live updates. The event stream says what changed; the page fetches that and morphs it in.
import { $, dismissErrors, request, serialized, swap, toast } from "./dom.js";
import { viewHasDraft } from "./drafts.js";
import { followedRun, keepScrolledToEnd, receiveSession, refreshSession } from "./session.js";
import { refreshFrame } from "./sidebar.js";
import { follow } from "./stream.js";

// For "next in 3 h", plugins edited on disk, and a scheduler that has stalled.
const FALLBACK_REFRESH_MS = 20_000;
const view = $("#view");

/** True while this view's subject is being deleted, when fetching it again would give a 404. */
const isLeaving = () => $("[data-verb=Delete].htmx-request, body.leaving");

export const refreshView = serialized(async () => {
  if (isLeaving()) return;
  const url = location.href;
  const response = await request(url);
  if (response.status === 404) return leaveWhatWasDeleted();
  if (!response.ok || url !== location.href) return;
  const html = await response.text();
  await keepScrolledToEnd(() => swap(view, html, "innerMorph"));
  document.dispatchEvent(new Event("view-refreshed"));
  reportRead();
}, 200);

let deletionNotice;

function leaveWhatWasDeleted() {
  if (viewHasDraft()) deletionNotice ??= toast("This was deleted elsewhere. Copy what you typed before you leave.", { error: true, about: "deletion" });
  else if (!deletionNotice) location.replace("/");
}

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
  request(`/api/v1/runs/${run.dataset.run}/read`, { method: "POST" }).catch(() => {});
}

const topics = view.dataset.live.split(" ");

function refreshFor(changed) {
  // A pause or a budget may have been changed in another window.
  if (changed.includes("preferences")) dismissErrors();
  // A topic with a colon is about one run or automation, and the frame shows them all.
  if (changed.some((topic) => !topic.includes(":"))) refreshFrame();
  if (changed.some((topic) => topics.includes(topic))) refreshView();
}

follow({ topics, run: followedRun }, (news) => {
  if (news.session) return receiveSession(news.session);
  if (news.topics) return refreshFor(news.topics);
  if (news.connected && document.body.matches(".disconnected")) dismissErrors();
  document.body.classList.toggle("disconnected", !news.connected);
  if (news.connected) refreshAll();
});
setInterval(() => document.hidden || refreshAll(), FALLBACK_REFRESH_MS);
reportRead();
