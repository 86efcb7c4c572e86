// The theme switch, copy buttons, file drops and the keyboard.
(() => {
  function switchTheme() {
    const root = document.documentElement;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
    document.dispatchEvent(new Event("themechange"));
    try {
      localStorage.theme = root.dataset.theme;
    } catch {
      // Storage is forbidden: the choice holds for this page.
    }
  }

  async function copy(button) {
    const text = button.previousElementSibling;
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(text); // plain HTTP has no clipboard
      button.textContent = "Selected";
    }
  }

  // A map is one stop of the Tab key, and the arrows move within it.
  function neighbour(cell, key) {
    const cells = [...cell.closest(".map").querySelectorAll("a")];
    const index = cells.indexOf(cell);
    const along = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: cells.length - 1 }[key];
    if (along !== undefined) return cells[along];
    const direction = { ArrowUp: -1, ArrowDown: 1 }[key];
    if (!direction) return undefined;
    const here = cell.getBoundingClientRect();
    let best, nearest = Infinity;
    for (const other of cells) {
      const there = other.getBoundingClientRect();
      const ahead = (there.top - here.top) * direction;
      const distance = ahead + 2 * Math.abs(there.left - here.left);
      if (ahead >= here.height && distance < nearest) [best, nearest] = [other, distance];
    }
    return best;
  }

  document.addEventListener("click", ({ target }) => {
    if (target.id === "theme") switchTheme();
    if (target.matches("[data-copy]")) copy(target);
  });

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("input, textarea, select")) return;
    const inMap = event.target.matches(".map a");
    const next = event.key === "/" ? document.getElementById("search") : inMap && neighbour(event.target, event.key);
    if (next) {
      event.preventDefault();
      next.focus();
    }
  });

  // On a phone the menu is one row that scrolls.
  const current = document.querySelector(".side nav [aria-current]");
  if (current) current.parentElement.scrollLeft = current.offsetLeft - (innerWidth - current.offsetWidth) / 2;

  for (const kind of ["pointerover", "focusin"]) {
    document.addEventListener(kind, ({ target }) => {
      const readout = target.matches?.(".map [title]") && target.closest(".card").querySelector(".readout");
      if (readout) readout.textContent = target.title;
    });
  }
})();
