// A GPU's history. The page names the source and the marks, and each live update redraws the charts.
(() => {
  const home = document.getElementById("charts");
  const plain = (unit) => (value) => `${+value.toPrecision(value < 100 ? 3 : 4)}${unit}`;
  const bytes = (suffix) => (value) => {
    const power = Math.min(Math.max(Math.floor(Math.log2(value || 1) / 10), 0), 4);
    return `${+(value / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}${suffix}`;
  };
  const POWERS_OF_TWO = Array.from({ length: 52 }, (_, power) => 2 ** power);
  const WHOLE_STEPS = Array.from({ length: 16 }, (_, power) => [1, 2, 5].map((each) => each * 10 ** power)).flat();
  const CHARTS = [
    { title: "Load", word: plain("%"), top: 100, lines: { utilization_percent: "utilization", memory_activity_percent: "memory", compute_units_active_percent: "compute units", occupancy_percent: "occupancy", engine_active_percent: "engine" } },
    { title: "Work done", word: plain("%"), lines: { tensor_percent: "tensor", dram_percent: "DRAM", fp32_percent: "FP32", fp16_percent: "FP16", fp64_percent: "FP64", integer_percent: "integer" } },
    { title: "Memory", word: bytes(""), steps: POWERS_OF_TWO, lines: { memory_used_bytes: "used" } },
    { title: "Power", word: plain(" W"), lines: { power_watts: "draw", power_limit_watts: "limit" } },
    { title: "Temperature", word: plain(" °C"), lines: { temperature_celsius: "chip", memory_temperature_celsius: "memory" } },
    { title: "Clocks", word: plain(" MHz"), lines: { core_clock_mhz: "core", memory_clock_mhz: "memory" } },
    { title: "Traffic", word: bytes("/s"), steps: POWERS_OF_TWO, lines: { link_sent_bytes_per_s: "link out", link_received_bytes_per_s: "link in", pcie_sent_bytes_per_s: "PCIe out", pcie_received_bytes_per_s: "PCIe in" } },
    { title: "Errors", word: plain(""), steps: WHOLE_STEPS, lines: { corrected_errors: "corrected", uncorrected_errors: "uncorrected" } },
  ];
  const COLOURS = ["#3b82f6", "#e8870c", "#1fa971", "#a670f0", "#e0529c", "#8a94a6"];
  const DASHES = [[], [6, 3], [2, 3], [10, 3, 2, 3], [12, 5], [1, 5]];
  const plots = new Map();
  const TIME_STEPS_S = [5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800, 604800, 1209600, 2592000];
  const SHORTEST_ZOOM_S = 30;
  let zoom = null;
  let asked = 0;

  const muted = () => getComputedStyle(document.querySelector(".topline")).color;
  const clock = (seconds) => new Date(seconds * 1000).toISOString().replace("T", " ");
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
    const plot = new uPlot({
      width: 300,
      height: 170,
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      cursor: { sync: { key: "gpu", filters: { pub: (type) => type === "mousemove" } }, y: false, drag: { setScale: false }, bind: { dblclick: () => null } },
      scales: { y: { range: (_, __, most) => [0, chart.top ?? (most * 1.1 || 1)] } },
      axes: [
        { ...axis, size: 28, space: 80, incrs: TIME_STEPS_S, values: timeTicks },
        { ...axis, size: 72, ...(chart.steps && { incrs: chart.steps }), values: (_, ticks) => ticks.map(chart.word) },
      ],
      series: [
        { label: "time", value: (_, seconds) => (seconds == null ? "latest" : clock(seconds).slice(5, 19)) },
        ...names.map((name, index) => ({
          label: chart.lines[name],
          stroke: COLOURS[index],
          fill: index ? undefined : `${COLOURS[index]}1a`,
          dash: DASHES[index],
          width: 1.5,
          points: { show: false, filter: lonePoints, size: 5, fill: COLOURS[index] },
          value(plot, value, series, at) {
            const shown = at == null ? plot.data[series]?.at(-1) : value;
            return shown == null ? "unknown" : chart.word(shown);
          },
        })),
      ],
      hooks: { draw: [drawMarks], setSelect: [zoomTo] },
    }, [[], ...names.map(() => [])], figure);
    new ResizeObserver(() => plot.setSize({ width: figure.clientWidth, height: 170 })).observe(figure);
    return plot;
  }

  // A line must not run across a time from which nothing is known. Old points can be further apart than
  // new ones, so a step is a gap only if it is far longer than the usual step on each of its sides.
  function withGaps(times, columns) {
    const steps = times.slice(1).map((time, index) => time - times[index]);
    const median = (some) => some.sort((a, b) => a - b)[some.length >> 1] ?? 0;
    const usual = (index) => Math.max(median(steps.slice(Math.max(index - 5, 0), index)), median(steps.slice(index + 1, index + 6)));
    const breaks = steps.map((step, index) => step > 4 * (usual(index) || step));
    return [
      times.flatMap((time, index) => (breaks[index] ? [time, time + steps[index] / 2] : [time])),
      ...columns.map((column) => column.flatMap((value, index) => (breaks[index] ? [value, null] : [value]))),
    ];
  }

  // A value with no neighbour has no line, so it gets a dot.
  function lonePoints(plot, series) {
    const values = plot.data[series];
    return [...values.keys()].filter((index) => values[index] != null && values[index - 1] == null && values[index + 1] == null);
  }

  function timeTicks(_plot, ticks, _axis, _space, stepS) {
    const dated = home.dataset.spanS > 86400;
    const [from, to] = stepS >= 86400 ? [5, 10] : stepS < 60 ? [11, 19] : [dated ? 5 : 11, 16];
    return ticks.map((seconds) => clock(seconds).slice(from, to));
  }

  // The server gives a few hundred points for any span, so a zoomed chart asks for its own.
  function source() {
    const address = new URL(home.dataset.source, location.href);
    if (zoom) {
      const margin = (zoom.max - zoom.min) / 4 + 120; // so that the lines reach the edges
      address.searchParams.set("span_s", Math.min(Math.ceil(zoom.max - zoom.min + 2 * margin), 90 * 86400));
      address.searchParams.set("until", Math.min(zoom.max + margin, home.dataset.now));
    }
    return address;
  }

  function zoomTo(plot) {
    const { left, width } = plot.select;
    if (!width) return;
    const [min, max] = [left, left + width].map((at) => plot.posToVal(at, "x"));
    const more = Math.max(SHORTEST_ZOOM_S - (max - min), 0) / 2;
    zoom = { min: min - more, max: max + more };
    plots.forEach((each) => each.plot.setSelect({ left: 0, width: 0 }, false));
    update();
  }

  function say(text) {
    if (plots.size) return;
    home.replaceChildren(Object.assign(document.createElement("p"), { className: "empty", textContent: text }));
  }

  async function update() {
    const turn = ++asked;
    const history = await fetch(source()).then((reply) => (reply.ok ? reply.json() : null), () => null);
    if (turn !== asked) return undefined; // a later zoom has overtaken it
    if (!history) return say("The history could not be loaded.");
    for (const chart of CHARTS) {
      const names = plots.get(chart)?.names ?? Object.keys(chart.lines).filter((name) => name in history.gauges);
      if (!names.length) continue;
      if (!plots.size) home.replaceChildren();
      if (!plots.has(chart)) plots.set(chart, { names, plot: makePlot(chart, names) });
      const { plot } = plots.get(chart);
      const columns = names.map((name) => history.gauges[name] ?? history.times.map(() => null));
      plot.setData(withGaps(history.times, columns), false);
      plot.setScale("x", zoom ?? span());
    }
    return say("No gauge was reported in this time.");
  }

  home.addEventListener("dblclick", () => {
    zoom = null;
    update();
  });
  new MutationObserver(update).observe(home, { attributeFilter: ["data-now"] });
  document.addEventListener("themechange", () => plots.forEach(({ plot }) => plot.redraw(false, true)));
  update();
})();
