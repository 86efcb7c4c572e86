// A table that is wider than its place shows each row as labelled values, so no column is out of sight.
(() => {
  function fit(box) {
    const table = box.firstElementChild;
    if (!table?.tHead || !box.clientWidth) return;
    // The width that it needs is kept, since measuring again would move the scroll position.
    if (+box.dataset.stacked <= box.clientWidth) delete box.dataset.stacked;
    if (!box.dataset.stacked && box.scrollWidth > box.clientWidth + 1) box.dataset.stacked = box.scrollWidth;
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
