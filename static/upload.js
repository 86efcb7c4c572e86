// Sends the upload form with a progress bar. Without this script the browser posts the form itself.
(() => {
  const form = document.getElementById("upload");
  const problem = document.getElementById("problem");
  const sending = document.getElementById("sending");
  const [bar, status, cancel] = sending.children;
  const submit = form.querySelector(".primary");
  const mebibytes = (bytes) => `${(bytes / 2 ** 20).toFixed(1)} MiB`;
  const ELSEWHERE = "use `wavewatch diagnose --server` on them";

  function show(busy, why = "") {
    submit.disabled = busy;
    sending.hidden = !busy;
    problem.hidden = !why;
    problem.lastElementChild.textContent = why;
    if (why) problem.scrollIntoView({ block: "nearest" });
  }

  // A browser reports a refusal that comes in mid-request as a network error, so the limits are checked first.
  function refusal(files) {
    const { mostFiles, mostBytes } = form.dataset;
    if (files.length > mostFiles) return `there are more than ${(+mostFiles).toLocaleString("en")} files: ${ELSEWHERE}`;
    const bytes = files.reduce((sum, file) => sum + file.size, 0);
    return bytes > mostBytes ? `the files are larger than ${mostBytes / 2 ** 20} MiB: ${ELSEWHERE}` : "";
  }

  function finish({ status: code, response }) {
    if (code === 201) return location.assign(`/captures/${response.id}${response.repeated ? "?repeated=true" : ""}`);
    if (code === 401) return show(false, "you are signed out. Sign in again in another tab, and then upload.");
    const message = response?.error?.message ?? `the server, or a proxy before it, answers with error ${code}`;
    return show(false, code === 503 ? `${message}. Try again in a moment.` : message);
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const why = refusal([...form.elements.files.files]);
    if (why) return show(false, why);
    const request = new XMLHttpRequest(); // fetch() reports no progress of a request's body
    request.upload.onprogress = ({ loaded, total }) => {
      bar.value = (100 * loaded) / total;
      status.textContent = `Sent ${mebibytes(loaded)} of ${mebibytes(total)}`;
    };
    request.upload.onload = () => {
      bar.value = 100;
      status.textContent = "Reading the files…";
      cancel.hidden = true; // the server goes on without this page
    };
    request.onload = () => finish(request);
    request.onabort = () => show(false);
    request.onerror = () => show(false, "the connection to the server broke, or a file cannot be opened. Try again: the same files are stored once.");
    cancel.onclick = () => request.abort();
    [bar.value, status.textContent, cancel.hidden] = [0, "Sending…", false];
    show(true);
    request.open("POST", "/api/v1/uploads");
    request.responseType = "json";
    return request.send(new FormData(form));
  });

  // The Back button can restore the page as it was left.
  addEventListener("pageshow", ({ persisted }) => persisted && show(false));
})();
