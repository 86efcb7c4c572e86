// Sends each form once, and without leaving the page, so a refusal keeps all that was typed.
// Without this script the browser posts the form itself, and the refusal is at the top of the next page.
(() => {
  const UNREACHED = "The server does not answer. Your input is kept, so try again in a moment.";
  const fieldsOf = (form) => [...form.querySelectorAll("input:not([type=hidden], [hidden]), select, textarea")];

  function clear() {
    document.querySelectorAll(".refusal, [data-refusal]").forEach((old) => old.remove());
    for (const field of document.querySelectorAll("[aria-invalid]")) {
      field.removeAttribute("aria-invalid");
      field.removeAttribute("aria-describedby");
    }
    document.querySelectorAll("form[hx-morph-skip]").forEach((form) => form.removeAttribute("hx-morph-skip"));
  }

  function refuse(form, text, name) {
    clear();
    const note = Object.assign(document.createElement("p"), { id: "refusal", className: "refusal", role: "alert", textContent: text });
    const field = fieldsOf(form).find((each) => each.name === name);
    if (!form.isConnected || !(fieldsOf(form).length || form.closest("[popover]"))) {
      note.classList.add("notice", "bad"); // a lone button can vanish with the next update
      return document.querySelector("main").prepend(note);
    }
    form.setAttribute("hx-morph-skip", ""); // or the next update would remove the note
    if (field) {
      (field.closest("label") ?? field).after(note);
      note.style.paddingLeft = `${Math.max(Math.min(field.offsetLeft - note.offsetLeft, note.offsetWidth - 320), 0)}px`;
      field.setAttribute("aria-invalid", "true");
      field.setAttribute("aria-describedby", note.id);
      field.focus({ preventScroll: true });
      if (field.type === "password") field.select();
    } else {
      [...form.children].findLast((each) => each.matches("button, :has(button)")).before(note);
    }
    return note.scrollIntoView({ block: "center" });
  }

  function go(address) {
    const to = new URL(address, location.href);
    const onlyScrolls = to.hash && to.pathname + to.search === location.pathname + location.search;
    location.assign(to);
    if (onlyScrolls) location.reload();
  }

  async function send(form, submitter) {
    const fields = new FormData(form, submitter);
    const body = form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields);
    const headers = { Accept: "text/html", "Wavewatch-Form": "1" };
    const reply = await fetch(form.getAttribute("action"), { method: "POST", headers, body });
    if (reply.status === 204) return go(reply.headers.get("Location"));
    const refusal = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("[data-refusal]");
    form.ariaBusy = null;
    const unknown = `The server, or a proxy before it, answers with error ${reply.status}.`;
    return refuse(form, refusal?.dataset.refusal ?? unknown, refusal?.dataset.field);
  }

  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (event.defaultPrevented || form.getAttribute("method") !== "post" || form.matches("[data-plain]")) return;
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true"; // until the next page is there
    send(form, event.submitter).catch(() => {
      form.ariaBusy = null;
      refuse(form, UNREACHED);
    });
  });

  document.addEventListener("toggle", ({ target, newState }) => {
    if (!target.matches("[popover]")) return;
    if (newState === "open") fieldsOf(target)[0]?.focus();
    else if (target.querySelector(".refusal")) clear();
  }, true);

  // The Back button can restore the page as it was left.
  addEventListener("pageshow", () => document.querySelectorAll("form[aria-busy]").forEach((form) => (form.ariaBusy = null)));

  const rendered = document.querySelector("form [data-refusal]");
  if (rendered) refuse(rendered.closest("form"), rendered.dataset.refusal, rendered.dataset.field);
})();
