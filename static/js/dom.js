// DOM and request helpers that the other modules share.

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

/** Listen for events in elements that match, now or later. Capturing also hears `toggle` and `close`. */
export function on(type, selector, handle) {
  const listener = (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  };
  document.addEventListener(type, listener, true);
}

/** Wrap `work` so that it never runs twice at once. Calls made while it runs cause one more run. */
export function serialized(work, pauseMs = 0) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted) {
      wanted = false;
      // A lost connection shows in the status bar.
      await work().catch(() => {});
      await new Promise((resolve) => setTimeout(resolve, pauseMs));
    }
    running = false;
  };
}

export const request = (url, options = {}) => fetch(url, { headers: { "HX-Request": "true" }, ...options });

export const swap = (target, text, how) => htmx.swap({ target, text, swap: how, sourceElement: target });

/** Removes the errors about one subject, once that has been mended or is tried again. */
export function dismissErrors(about = "action") {
  for (const each of $$(".toast.error")) if (each.dataset.about === about) each.remove();
}

/** Shows a message for some seconds. An error stays, and replaces any earlier one that is `about` the same. */
export function toast(message, { error = false, about = "action", action } = {}) {
  const element = $("#toast").content.firstElementChild.cloneNode(true);
  $("p", element).textContent = message;
  $("button", element).onclick = () => element.remove();
  if (action) {
    const button = Object.assign(document.createElement("button"), { textContent: action.label, onclick: action.run });
    $("p", element).after(button);
  }
  if (error) {
    dismissErrors(about);
    element.dataset.about = about;
    element.classList.add("error");
    $(".codicon", element).classList.replace("codicon-info", "codicon-error");
  } else {
    setTimeout(() => element.remove(), action ? 12_000 : 6000);
  }
  $("#toasts").append(element);
  return element;
}
