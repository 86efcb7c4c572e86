// A GPU's history. The page names the source and the marks, and each live update redraws the charts.
(() => {
  const home = document.getElementById("charts");
  const plain = (unit) => (value) => `${+value.toPrecision(value < 100 ? 3 : 4)}${unit}`;
  const bytes = (suffix) => (value) => {
    const power = Math.min(Math.max(Math.floor(Math.log2(value || 1) / 10), 0), 4);
    return `${+(value / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}${suffix}`;
  };
  const POWERS_OF_TWO = Array.from({ length: 52 }, (_, power) => 2 ** power);
  const CHARTS = [
    { title: "Load", word: plain("%"), top: 100, lines: { utilization_percent: "utilization", memory_activity_percent: "memory", compute_units_active_percent: "compute units", occupancy_percent: "occupancy", engine_active_percent: "engine" } },
    { title: "Work done", word: plain("%"), lines: { tensor_percent: "tensor", dram_percent: "DRAM", fp32_percent: "FP32", fp16_percent: "FP16", fp64_percent: "FP64", integer_percent: "integer" } },
    { title: "Memory", word: bytes(""), steps: POWERS_OF_TWO, lines: { memory_used_bytes: "used" } },
    { title: "Power", word: plain(" W"), lines: { power_watts: "drawn", power_limit_watts: "limit" } },
    { title: "Temperature", word: plain(" °C"), lines: { temperature_celsius: "chip", memory_temperature_celsius: "memory" } },
    { title: "Clocks", word: plain(" MHz"), lines: { core_clock_mhz: "core", memory_clock_mhz: "memory" } },
    { title: "Traffic", word: bytes("/s"), steps: POWERS_OF_TWO, lines: { link_sent_bytes_per_s: "link out", link_received_bytes_per_s: "link in", pcie_sent_bytes_per_s: "PCIe out", pcie_received_bytes_per_s: "PCIe in" } },
    { title: "Errors", word: plain(""), lines: { corrected_errors: "corrected", uncorrected_errors: "uncorrected" } },
  ];
  const COLOURS = ["#3b82f6", "#e8870c", "#1fa971", "#a670f0", "#e0529c", "#8a94a6"];
  const DASHES = [[], [6, 3], [2, 3], [10, 3, 2, 3], [12, 5], [1, 5]];
  const plots = new Map();
  let zoomed = false;

  const muted = () => getComputedStyle(document.querySelector(".topline")).color;
  const span = () => ({ min: home.dataset.now - home.dataset.spanS, max: +home.dataset.now });

  function drawMarks(plot) {
    const { ctx, bbox } = plot;
    const { incidents, events } = JSON.parse(home.dataset.marks);
    const x = (seconds) => plot.valToPos(seconds, "x", true);
    const line = 13 * uPlot.pxRatio;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    Object.assign(ctx, { font: `${11 * uPlot.pxRatio}px Inter, system-ui, sans-serif`, textAlign: "right", textBaseline: "bottom" });
    for (const [index, { id, since, until }] of incidents.entries()) {
      const end = x(until ?? span().max);
      ctx.fillStyle = "#e5484d1f";
      ctx.fillRect(x(since), bbox.top, Math.max(end - x(since), 2), bbox.height);
      ctx.fillStyle = muted();
      ctx.fillText(`incident ${id} `, end, bbox.top + bbox.height - line * (index % 3) - 2);
    }
    Object.assign(ctx, { strokeStyle: "#e5484d", fillStyle: muted(), lineWidth: uPlot.pxRatio });
    ctx.setLineDash([4, 4]);
    for (const [index, { at, name }] of events.entries()) {
      ctx.beginPath();
      ctx.moveTo(x(at), bbox.top);
      ctx.lineTo(x(at), bbox.top + bbox.height);
      ctx.stroke();
      ctx.fillText(`${name} `, x(at), bbox.top + line * (2 + (index % 3)));
    }
    ctx.restore();
  }

  function makePlot(chart, names) {
    const figure = home.appendChild(document.createElement("figure"));
    figure.appendChild(document.createElement("figcaption")).textContent = chart.title;
    const axis = { stroke: muted, grid: { stroke: "#8882", width: 1 }, ticks: { show: false }, font: "11px Inter, system-ui, sans-serif" };
    const clock = (seconds) => new Date(seconds * 1000).toISOString();
    const tick = (seconds) => (home.dataset.spanS > 86400 ? clock(seconds).slice(5, 16).replace("T", " ") : clock(seconds).slice(11, 16));
    const plot = new uPlot({
      width: 300,
      height: 170,
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      cursor: { sync: { key: "gpu" }, y: false },
      scales: { y: { range: (_, __, most) => [0, chart.top ?? (most * 1.1 || 1)] } },
      axes: [
        { ...axis, size: 28, space: 80, values: (_, ticks) => ticks.map(tick) },
        { ...axis, size: 72, ...(chart.steps && { incrs: chart.steps }), values: (_, ticks) => ticks.map(chart.word) },
      ],
      series: [
        { label: "time", value: (_, seconds) => (seconds == null ? "latest" : clock(seconds).slice(11, 19)) },
        ...names.map((name, index) => ({
          label: chart.lines[name],
          stroke: COLOURS[index],
          fill: index ? undefined : `${COLOURS[index]}1a`,
          dash: DASHES[index],
          width: 1.5,
          points: { show: false },
          value(plot, value, series, at) {
            const shown = at == null ? plot.data[series]?.at(-1) : value;
            return shown == null ? "unknown" : chart.word(shown);
          },
        })),
      ],
      hooks: { draw: [drawMarks], setSelect: [() => (zoomed = true)] },
    }, [[], ...names.map(() => [])], figure);
    new ResizeObserver(() => plot.setSize({ width: figure.clientWidth, height: 170 })).observe(figure);
    return plot;
  }

  // A line must not run across a time from which nothing is known.
  function withGaps(times, columns) {
    const steps = times.slice(1).map((time, index) => time - times[index]).sort((a, b) => a - b);
    const longest = 4 * steps[steps.length >> 1];
    const breaks = (index) => times[index + 1] - times[index] > longest;
    return [
      times.flatMap((time, index) => (breaks(index) ? [time, time + 1] : [time])),
      ...columns.map((column) => column.flatMap((value, index) => (breaks(index) ? [value, null] : [value]))),
    ];
  }

  function say(text) {
    if (plots.size) return;
    home.replaceChildren(Object.assign(document.createElement("p"), { className: "empty", textContent: text }));
  }

  async function update() {
    const history = await fetch(home.dataset.source).then((reply) => (reply.ok ? reply.json() : null), () => null);
    if (!history) return say("The history could not be loaded.");
    for (const chart of CHARTS) {
      const names = plots.get(chart)?.names ?? Object.keys(chart.lines).filter((name) => name in history.gauges);
      if (!names.length) continue;
      if (!plots.size) home.replaceChildren();
      if (!plots.has(chart)) plots.set(chart, { names, plot: makePlot(chart, names) });
      const { plot } = plots.get(chart);
      const columns = names.map((name) => history.gauges[name] ?? history.times.map(() => null));
      plot.setData(withGaps(history.times, columns), false);
      plot.setScale("x", zoomed ? { min: plot.scales.x.min, max: plot.scales.x.max } : span());
    }
    say("No gauge was reported in this time.");
  }

  home.addEventListener("dblclick", () => {
    zoomed = false;
    update();
  });
  new MutationObserver(update).observe(home, { attributeFilter: ["data-now"] });
  document.addEventListener("themechange", () => plots.forEach(({ plot }) => plot.redraw(false, true)));
  update();
})();
