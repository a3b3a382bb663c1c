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

export const refreshSession = serialized(async () => {
  if (!session) return;
  const shown = $(".window", session);
  const response = await request(`/runs/${$("#run").dataset.run}/blocks?after=${shown.dataset.end}`);
  if (!response.ok) return;
  const parsed = document.createElement("template");
  parsed.innerHTML = await response.text();
  await keepScrolledToEnd(() => merge(shown, $(".window", parsed.content)));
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
