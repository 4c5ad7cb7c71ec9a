// A long table keeps its later rows as inert, escaped HTML, just before the button that shows them.

document.addEventListener("click", ({ target }) => {
  const rest = target.closest(".rest > button, .rest > td > button")?.closest(".rest");
  if (!rest) return;
  const waiting = rest.previousElementSibling;
  waiting.insertAdjacentHTML("afterend", waiting.textContent);
  const first = waiting.nextElementSibling;
  waiting.remove();
  rest.remove();
  first.tabIndex = -1;
  first.focus({ preventScroll: true });
});
