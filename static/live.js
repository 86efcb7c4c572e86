// Keeps a page up to date. The new page is morphed into the old, which keeps scroll, focus and input.
(() => {
  const live = () => document.getElementById("live");
  const refresher = document.getElementById("refresher");
  const notice = document.getElementById("connection");
  if (!refresher) return;
  let updatedAt = Date.now();
  let askedAt = updatedAt;

  const selecting = () => !getSelection().isCollapsed && getSelection().containsNode(live(), true);

  function tick() {
    const everyMs = 1000 * live().dataset.refreshS;
    if (!everyMs || document.hidden) return;
    document.getElementById("pulse").textContent = selecting() ? "paused while text is selected" : "live";
    if (selecting() || Date.now() - askedAt < everyMs) return;
    askedAt = Date.now();
    htmx.trigger(refresher, "refresh");
  }

  function lost(why) {
    const time = new Date(updatedAt).toISOString().slice(11, 19);
    notice.textContent = `${why} This page is from ${time} UTC, and keeps trying.`;
    notice.hidden = false;
    document.body.classList.add("offline");
  }

  refresher.addEventListener("htmx:error", () => lost("The server does not answer."));
  refresher.addEventListener("htmx:after:request", (event) => {
    const { status } = event.detail.ctx.response;
    if (status >= 400) {
      lost(`The server answers with error ${status}.`);
      return event.preventDefault();
    }
    if (status === 200 && selecting()) return event.preventDefault();
    updatedAt = Date.now();
    notice.hidden = true;
    document.body.classList.remove("offline");
  });
  setInterval(tick, 250);
})();
