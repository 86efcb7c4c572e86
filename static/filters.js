// Forms that filter a page. Their controls always show the filters that the page was made with.
(() => {
  const FILTERS = "form:not([method='post' i])";

  // In a closed list, each arrow key or letter is a change. The keyboard submits with Enter instead.
  let byKey = false;
  for (const kind of ["keydown", "keypress"]) {
    document.addEventListener(kind, (event) => {
      if (!event.target.matches(`${FILTERS} select`)) return;
      if (event.key === "Enter") {
        event.preventDefault();
        return event.target.form.requestSubmit();
      }
      byKey = true;
      setTimeout(() => (byKey = false));
    });
  }

  document.addEventListener("change", ({ target }) => {
    if (target.matches("[data-submit]") && !byKey) target.form.requestSubmit();
  });

  // After Back, the browser fills in the values that led away from the page, once this event has passed.
  addEventListener("pageshow", ({ persisted }) => {
    if (!persisted && performance.getEntriesByType("navigation")[0]?.type !== "back_forward") return;
    setTimeout(() => document.querySelectorAll(FILTERS).forEach((form) => form.reset()));
  });
})();
