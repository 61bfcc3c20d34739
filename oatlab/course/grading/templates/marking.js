// Keeps what is typed in this browser until it is in marks.csv, and hands it over as a CSV file.
const { assignment, question, version } = document.querySelector("main").dataset;
const answers = [...document.querySelectorAll("section[data-student]")];
const fields = (answer) => [...answer.querySelectorAll("input, textarea")];
const isNew = (answer) => fields(answer).some((field) => field.value !== field.defaultValue);
let unsaved = false;

function remember(field, key) {
  // A draft holds only while the page still shows what it was typed over.
  const draft = JSON.parse(localStorage.getItem(key));
  if (draft?.over === field.defaultValue) field.value = draft.typed;
  else localStorage.removeItem(key);
  field.addEventListener("input", () => {
    localStorage.setItem(key, JSON.stringify({ over: field.defaultValue, typed: field.value }));
  });
}

function showProgress() {
  const marked = answers.filter((answer) => fields(answer)[0].value !== "").length;
  const fresh = answers.filter(isNew).length;
  document.querySelector("#progress").textContent =
    `${marked} of ${answers.length} marked.` + (fresh ? ` Not in the gradebook yet: ${fresh}.` : "");
  document.querySelector("button").disabled = !fresh;
}

function asText(cell) {
  const safe = /^\s*[=+\-@＝＋－＠']/.test(cell) ? `'${cell}` : cell;
  return `"${safe.replace(/(?<=[;\t])(?='*[=+\-@])/g, "'").replaceAll('"', '""')}"`;
}

function download() {
  if (!answers.every((answer) => fields(answer)[0].reportValidity())) return;
  const rows = answers.filter(isNew).map((answer) => {
    const typed = fields(answer).map((field) => field.value);
    return [question, answer.dataset.student, ...typed, answer.dataset.answer, version];
  });
  const headings = ["question", "student", "mark", "comment", "answer", "version"];
  const lines = [headings, ...rows].map((row) => row.map(asText).join(",") + "\r\n");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  link.download = `marks-${assignment}-${question}.csv`;
  link.click();
  unsaved = false;
}

for (const answer of answers) {
  const place = [location.pathname, answer.dataset.student, answer.dataset.answer];
  try {
    fields(answer).forEach((field) => remember(field, JSON.stringify([...place, field.tagName])));
  } catch {
    // This browser stores nothing for a local file, so warn before the page is left.
    answer.addEventListener("input", () => (unsaved = true));
  }
}
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
addEventListener("input", showProgress);
// Scrolling over a mark must not change it.
addEventListener("wheel", (event) => event.target.type === "number" && event.target.blur());
document.querySelector("button").addEventListener("click", download);
showProgress();
