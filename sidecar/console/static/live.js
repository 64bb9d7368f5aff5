// Refreshes a page's data-swap parts for as long as one of them is data-live. None of them holds a form that takes text.
async function refresh() {
  if (!document.querySelector("[data-live]")) return;
  if (!document.hidden) document.getElementById("offline").hidden = await swap().catch(() => false);
  setTimeout(refresh, 2000);
}

async function swap() {
  const answer = await fetch(location.href, { redirect: "error", signal: AbortSignal.timeout(15000) });
  if (!answer.ok) return false;
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
  const focused = document.activeElement.id;
  for (const part of document.querySelectorAll("[data-swap]")) {
    const next = fresh.getElementById(part.id);
    if (next.textContent !== part.textContent) part.replaceWith(next);
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  return true;
}

setTimeout(refresh, 500);
