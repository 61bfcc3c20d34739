// Sends each change to the store. Until the server has taken it, it waits in this browser.
const { part, points } = document.querySelector("main").dataset;
const sections = [...document.querySelectorAll("section[data-target]")];
const field = (section, name) => section.querySelector(`[name=${name}]`);
const boxes = (section) => [...section.querySelectorAll("[type=checkbox]")];
const prefix = location.pathname.split("/")[1];
const waiting = () => Object.keys(localStorage).filter((key) => key.startsWith(prefix));
let sending = false;

function save(section, name, value) {
  const { target, answer, before } = section.dataset;
  field(section, name).value = value;
  const change = { target, part, field: name, value, answer, before, time: Date.now() / 1000 };
  localStorage.setItem([prefix, target, part, name], JSON.stringify(change));
  send();
}

async function send() {
  showProgress("Saving…");
  if (sending) return;
  sending = true;
  try {
    for (let key; (key = waiting()[0]); ) {
      const body = localStorage.getItem(key);
      const { saved, problem } = await (await fetch("../save", { method: "POST", body })).json();
      if (localStorage.getItem(key) === body) localStorage.removeItem(key);
      const change = JSON.parse(body);
      const section = sectionOf(change);
      if (!section || change.field !== "mark") continue;
      section.dataset.saved = saved;
      section.querySelector(".problem").textContent = problem && `${problem} Kept: ${saved || "no mark"}.`;
      if (!problem) section.querySelector(".flag")?.remove();
    }
    showProgress("All saved.");
  } catch {
    showProgress("The server does not answer. This browser keeps what you type: run oatlab mark again.");
    setTimeout(send, 1000);
  }
  sending = false;
}

function sectionOf(change) {
  return change.part === part && sections.find((section) => section.dataset.target === change.target);
}

function showProgress(state) {
  const queued = sections.filter((section) => !section.closest("details"));
  const marked = queued.filter((section) => section.dataset.saved).length;
  document.querySelector("#progress").textContent = `${marked} of ${queued.length} marked. ${state}`;
}

for (const change of waiting().map((key) => JSON.parse(localStorage.getItem(key)))) {
  if (sectionOf(change)) field(sectionOf(change), change.field).value = change.value;
}
for (const section of sections) {
  const [mark, comment, rubric, reuse] = ["mark", "comment", "rubric", "reuse"].map((name) => field(section, name));
  mark.onfocus = () => (section.dataset.before = section.dataset.saved);
  mark.oninput = () => save(section, "mark", mark.value);
  comment.oninput = () => save(section, "comment", comment.value);
  field(section, "confirm").onclick = () => save(section, "mark", mark.value || mark.placeholder);
  field(section, "clear").onclick = () => {
    boxes(section).forEach((box) => (box.checked = false));
    for (const name of ["rubric", "mark"]) save(section, name, "");
  };
  boxes(section).forEach((box, number) => {
    box.checked = rubric.value[number] === "1";
    box.onchange = () => {
      const sum = boxes(section).reduce((total, each) => total + (each.checked ? Number(each.value) : 0), 0);
      save(section, "rubric", boxes(section).map((each) => Number(each.checked)).join(""));
      save(section, "mark", String(Math.min(Number(sum.toFixed(4)), points)));
    };
  });
  reuse.onfocus = () => {
    const earlier = new Set(sections.flatMap((each) => field(each, "comment").value.split("\n")).filter(Boolean));
    reuse.replaceChildren(reuse.options[0], ...[...earlier].map((text) => new Option(text)));
  };
  reuse.onchange = () => {
    save(section, "comment", `${comment.value}\n${reuse.value}`.trim());
    reuse.selectedIndex = 0;
  };
}
send();
