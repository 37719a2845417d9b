// The monitor escapes all text, so what it sends is safe to put in the page as it is.
const live = document.getElementById("live");
let shown;

async function refresh() {
  let html;
  try {
    const answer = await fetch("/live", { signal: AbortSignal.timeout(4000) });
    if (!answer.ok) throw new Error(answer.statusText);
    html = await answer.text();
  } catch {
    html = document.getElementById("gone").innerHTML;
  }
  if (html !== shown) live.innerHTML = shown = html;
  setTimeout(refresh, 1000);
}

refresh();
