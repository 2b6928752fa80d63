const byId = (id) => document.getElementById(id);
const REFRESH_MS = 2000;
const PATIENCE_MS = 8000;

// The body of the server's answer. Any failure is thrown as words to show.
async function ask(path, options) {
  let response, page;
  try {
    const url = new URL(path, location.origin + location.pathname);
    const signal = AbortSignal.timeout(PATIENCE_MS);
    response = await fetch(url, { ...options, signal, headers: { Accept: "text/html" } });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    throw "The dashboard's server does not answer. This page keeps trying.";
  }
  noteAnswer();
  if (response.ok) return page.body;
  throw page.querySelector(".alarm")?.textContent ?? `The server answers with status ${response.status}.`;
}

function noteAnswer() {
  byId("heard").textContent = `Last heard from the server at ${new Date().toISOString().slice(11, 19)} UTC.`;
}

// Changes only what differs, so that scrolling and selections stay as they are.
function update(shown, fresh) {
  const old = [...shown.childNodes];
  old.slice(fresh.childNodes.length).forEach((node) => node.remove());
  [...fresh.childNodes].forEach((node, at) => {
    if (!old[at]) shown.append(node);
    else if (old[at].cloneNode().isEqualNode(node.cloneNode())) update(old[at], node);
    else old[at].replaceWith(node);
  });
}

async function replaceModel() {
  const fresh = (await ask("model")).firstElementChild;
  const typed = new Map([...byId("model").querySelectorAll("[name]")].map((one) => [one.name, one.value]));
  const focused = document.activeElement.name;
  byId("model").replaceWith(fresh);
  for (const field of fresh.querySelectorAll("[name]")) {
    field.value = typed.get(field.name) ?? "";
    if (field.name === focused) field.focus();
  }
  filterExperts();
}

async function refresh() {
  let trouble = "";
  try {
    update(byId("status"), await ask("standing"));
    if (byId("live").dataset.digest !== byId("model").dataset.digest) await replaceModel();
  } catch (words) {
    trouble = words;
  }
  byId("trouble").textContent = trouble;
  byId("status").classList.toggle("old", trouble !== "");
  setTimeout(refresh, REFRESH_MS);
}

function say(words, kind = "") {
  byId("answer").replaceChildren(Object.assign(document.createElement("p"), { textContent: words, className: kind }));
}

let asked = 0;
async function predict(form) {
  const turn = ++asked;
  say("Asking…");
  try {
    const answer = await ask("answer", { method: "POST", body: new URLSearchParams(new FormData(form)) });
    if (turn === asked) byId("answer").replaceChildren(...answer.childNodes);
  } catch (words) {
    if (turn === asked) say(`No answer: ${words}`, "alarm");
  }
}

// A word that stands whole somewhere is sought whole, so "car" does not find "Carry out".
function filterExperts() {
  const { column, product, words } = Object.fromEntries(new FormData(byId("filters")));
  const split = (text) => text.toLowerCase().match(/[\p{L}\p{N}_]+/gu) ?? [];
  const rows = [...byId("experts").tBodies[0].rows];
  const cells = rows.map((row) => split(row.querySelector(".text").textContent));
  const tests = split(words).map((word) =>
    cells.some((list) => list.includes(word)) ? (text) => text === word : (text) => text.includes(word),
  );
  const has = (listed, wanted) => !wanted || JSON.parse(listed ?? "[]").includes(wanted);
  rows.forEach((row, at) => {
    const fits = has(row.dataset.columns, column) && has(row.dataset.products, product);
    row.hidden = !(fits && tests.every((test) => cells[at].some(test)));
  });
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target.id === "profile") predict(event.target);
});
for (const kind of ["input", "change"]) {
  document.addEventListener(kind, ({ target }) => target.closest("#filters") && filterExperts());
}
noteAnswer();
setTimeout(refresh, REFRESH_MS);
