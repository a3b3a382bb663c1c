// This window's end of the event stream, which stream_worker.js holds for all windows.

const WORKER = new URL("stream_worker.js", import.meta.url);

/** While the window is visible, `hear` gets {connected}, the {topics} that changed, or a {session} update. */
export function follow(followed, hear) {
  // Some phones' browsers have no shared workers. They show one window at a time.
  const port = self.SharedWorker ? new SharedWorker(WORKER).port : new Worker(WORKER);
  const tell = () => port.postMessage(document.hidden ? null : followed);
  port.onmessage = ({ data }) => hear(data);
  document.addEventListener("visibilitychange", tell);
  addEventListener("pagehide", () => port.postMessage(null));
  addEventListener("pageshow", ({ persisted }) => persisted && tell());
  tell();
}
