// A long table keeps its later rows in a template, just before the button that shows them.

document.addEventListener("click", ({ target }) => {
  const rest = target.closest(".rest > button, .rest > td > button")?.closest(".rest");
  if (!rest) return;
  const waiting = rest.previousElementSibling;
  const first = waiting.content.firstElementChild;
  waiting.replaceWith(waiting.content);
  rest.remove();
  first.tabIndex = -1;
  first.focus({ preventScroll: true });
});
