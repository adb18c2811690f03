// Unlike a reload, this keeps the reader's place, rests in a hidden tab and outlives a restart of the agent.
const stale = document.getElementById("stale");
let busy = false;

async function refresh() {
  if (document.hidden || busy) return;
  busy = true;
  try {
    const reply = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(30000) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!page.getElementById("stale")) throw new Error("not the status page");
    const old = document.querySelector("main");
    const fresh = page.querySelector("main");
    const opened = new Set([...old.querySelectorAll("details[open]")].map((one) => one.dataset.name));
    for (const one of fresh.querySelectorAll("details")) one.open = opened.has(one.dataset.name);
    // Part by part, so that neither the focus nor a half-typed period is lost.
    const nav = old.querySelector("nav");
    const parts = [...fresh.children];
    const split = parts.indexOf(fresh.querySelector("nav"));
    const controls = () => [...old.querySelectorAll("section a, summary")];
    const focused = controls().indexOf(document.activeElement);
    const place = scrollY;
    for (const part of [...old.children]) if (part !== nav) part.remove();
    nav.before(...parts.slice(0, split));
    nav.after(...parts.slice(split + 1));
    controls()[focused]?.focus({ preventScroll: true });
    scrollTo(0, place);
    document.title = page.title;
    stale.hidden = true;
  } catch {
    stale.hidden = false;
  }
  busy = false;
}

setInterval(refresh, stale.dataset.seconds * 1000);
document.addEventListener("visibilitychange", refresh);
