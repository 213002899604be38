// Keeps the page fresh, and says so when it cannot.
"use strict";

const pause = 1000;
const limit = 5000;

async function refresh() {
  const stale = document.getElementById("stale");
  try {
    const response = await fetch(location.pathname, { signal: AbortSignal.timeout(limit) });
    const next = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!response.ok || !next.querySelector("main")) throw new Error(response.statusText);
    document.querySelector("main").replaceWith(next.querySelector("main"));
    document.title = next.title;
    stale.hidden = true;
  } catch {
    document.title = "No answer · replagent";
    stale.hidden = false;
  }
  setTimeout(refresh, pause);
}

setTimeout(refresh, pause);
