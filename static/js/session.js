// Merges what is new in a session into the page, a block at a time.
import { $, $$, request, serialized, swap } from "./dom.js";

const NEAR_THE_END_PX = 60;
const session = $("#session[data-following]");

/** Apply a change and stay scrolled to the end, unless the user has scrolled up. */
export async function keepScrolledToEnd(change) {
  const body = session && $("#run-body");
  const atTheEnd = body && body.scrollHeight - body.scrollTop - body.clientHeight < NEAR_THE_END_PX;
  await change();
  if (atTheEnd) body.scrollTop = body.scrollHeight;
}

export const followedRun = session ? $("#run").dataset.run : undefined;
const shownEnd = () => Number($(".window", session).dataset.end);
let merging = Promise.resolve();

/** Merge in the blocks that changed after a position. Updates take turns, and may repeat or leave a gap. */
export function receiveSession({ after, html }) {
  merging = merging.then(async () => {
    if (after > shownEnd()) return void refreshSession();
    const parsed = document.createElement("template");
    parsed.innerHTML = html;
    const update = $(".window", parsed.content);
    if (Number(update.dataset.end) > shownEnd()) await keepScrolledToEnd(() => merge($(".window", session), update));
  }).catch(reportError);
  return merging;
}

export const refreshSession = serialized(async () => {
  if (!session) return;
  const after = shownEnd();
  const response = await request(`/runs/${followedRun}/blocks?after=${after}`);
  if (response.ok) await receiveSession({ after, html: await response.text() });
}, 80);

async function merge(shown, update) {
  // Output came faster than a page can show it: start again from the latest.
  if ("skipped" in update.dataset) return shown.replaceWith(update);
  for (const block of $$(".block", update)) {
    const earlier = document.getElementById(block.id);
    if (earlier) await swap(earlier, block.innerHTML, "innerMorph");
    else shown.append(block);
  }
  shown.dataset.end = update.dataset.end;
}

// A finished run opens at its answer's start; one under way, at its end.
if (session) {
  const body = $("#run-body");
  const answer = $$(".block.message, .block.output", session).at(-1);
  if ($("#working, .approval")) body.scrollTop = body.scrollHeight;
  else if (answer && answer.offsetTop > body.offsetTop + body.clientHeight / 2) answer.scrollIntoView();
}
