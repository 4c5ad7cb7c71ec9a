// A long table or chart keeps its later rows as inert, escaped HTML, just before the button that shows them.
document.addEventListener("click", ({ target }) => {
  const rest = target.closest(".rest button")?.closest(".rest");
  if (!rest) return;
  const waiting = rest.previousElementSibling;
  waiting.insertAdjacentHTML("afterend", waiting.textContent);
  const first = waiting.nextElementSibling;
  waiting.remove();
  rest.remove();
  first.tabIndex = -1;
  first.focus({ preventScroll: true });
});

// Paper cannot be unfolded.
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details.section:not([open])");
  for (const one of folded) one.open = true;
  addEventListener("afterprint", () => folded.forEach((one) => (one.open = false)), { once: true });
});

// The address holds the reader's place: "#scenario=NAME&step=3", with "&at=ID" or just "#ID" for a section.
const explorer = document.getElementById("explorer") && new Explorer(remember);
let wasStepping = false;

function placeIn(hash) {
  return Object.fromEntries(new URLSearchParams(hash.includes("=") ? hash.slice(1) : `at=${hash.slice(1)}`));
}

// A run of arrow keys makes one entry in the history, so that Back leads to where it began.
function remember(place, isStepping = false) {
  const hash = `#${new URLSearchParams(place)}`.replace(/^#at=/, "#").replaceAll("%2F", "/");
  if (hash !== location.hash) history[isStepping && wasStepping ? "replaceState" : "pushState"](null, "", hash);
  wasStepping = isStepping;
}

function goTo(place) {
  const section = document.getElementById(place.at ?? "explorer");
  if (!section) return;
  if (section.matches("details")) section.open = true;
  const isSteps = section.id === "explorer";
  if (!isSteps) section.tabIndex = -1;
  (!isSteps ? section : explorer.rows.length ? explorer.list : explorer.detail).focus({ preventScroll: true });
  section.scrollIntoView();
  if (isSteps && place.scenario) explorer.revealDetail();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const place = placeIn(link.hash);
  const { at, ...chosen } = placeIn(location.hash);
  if (place.scenario) explorer?.show(place);
  remember(place.scenario ? place : { ...chosen, ...place });
  goTo(place);
});

addEventListener("hashchange", () => {
  wasStepping = false;
  explorer?.show(placeIn(location.hash));
});

explorer?.show(placeIn(location.hash));
if (location.hash) goTo(placeIn(location.hash));
