// No column is out of sight: a table that is too wide gets less padding, or else shows each row as labelled values.
(() => {
  const STEPS = ["tight", "stacked"];

  function fit(box) {
    const table = box.firstElementChild;
    if (!table?.tHead || !box.clientWidth) return;
    // Each step keeps the width that was missed, since measuring again would move the scroll position.
    for (const step of STEPS) if (+box.dataset[step] <= box.clientWidth) delete box.dataset[step];
    for (const step of STEPS) if (!box.dataset[step] && box.scrollWidth > box.clientWidth + 1) box.dataset[step] = box.scrollWidth;
    const labels = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
    for (const row of table.tBodies[0]?.rows ?? []) {
      if (row.cells.length === labels.length) labels.forEach((label, index) => (row.cells[index].dataset.label = label));
    }
  }

  const fitAll = () => document.querySelectorAll(".scroll").forEach(fit);
  addEventListener("resize", fitAll);
  document.addEventListener("htmx:after:swap", fitAll);
  document.addEventListener("toggle", fitAll, true); // a table within <details> has no width before
  fitAll();
})();
