// Holds the one event stream that all windows share, since a browser allows only six connections to a host.
// It runs as a shared worker, which lives until the last window closes.

const RETRY_MS = 2000;
/** Each visible window's port, with the `topics` and the `run` that it follows. */
const windows = new Map();
/** The windows that have not been told of the stream since they came, or since it was lost. */
const behind = new Set();
let current;
// Opened for other topics. It takes over once the server listens, so that nothing falls between the two.
let next;

function address() {
  const all = (pick) => [...new Set([...windows.values()].flatMap(pick))].filter(Boolean).sort();
  const query = [["topics", all((each) => each.topics).join(" ")], ...all((each) => each.run).map((run) => ["run", run])];
  return new URL(`/stream?${new URLSearchParams(query)}`, location).href;
}

function connect() {
  if (windows.size && next?.url === address()) return;
  next?.close();
  next = undefined;
  if (!windows.size) return drop();
  if (current?.url === address()) return catchUp();
  next = open(address());
}

function open(url) {
  const source = new EventSource(url);
  source.addEventListener("listening", () => {
    drop();
    [current, next] = [source, undefined];
    catchUp();
  });
  source.addEventListener("message", ({ data }) => {
    for (const port of windows.keys()) port.postMessage({ topics: data.split(" ") });
  });
  source.addEventListener("session", ({ data }) => {
    const session = JSON.parse(data);
    for (const [port, { run }] of windows) if (run === String(session.run)) port.postMessage({ session });
  });
  // A browser would retry a broken connection, but never one that was refused with a status.
  source.addEventListener("error", () => {
    drop();
    next?.close();
    next = undefined;
    for (const port of windows.keys()) {
      behind.add(port);
      port.postMessage({ connected: false });
    }
    setTimeout(connect, RETRY_MS);
  });
  return source;
}

function drop() {
  current?.close();
  current = undefined;
}

function catchUp() {
  for (const port of behind) port.postMessage({ connected: true });
  behind.clear();
}

/** A window sends what it follows, or null when it is hidden or closed. */
function serve(port) {
  port.onmessage = ({ data: followed }) => {
    if (followed) {
      windows.set(port, followed);
      behind.add(port);
    } else {
      windows.delete(port);
      behind.delete(port);
    }
    connect();
  };
}

if ("onconnect" in self) self.onconnect = ({ ports }) => serve(ports[0]);
else serve(self);
