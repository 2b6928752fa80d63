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
    else if (old[at].dataset?.chart && node.dataset?.chart) old[at].dataset.chart = node.dataset.chart;
    else if (old[at].cloneNode().isEqualNode(node.cloneNode())) update(old[at], node);
    else old[at].replaceWith(node);
  });
}

// The tab keeps what is typed, through a reload or a new version.
const typed = JSON.parse(sessionStorage.getItem(location.pathname) ?? "{}");

function remember(field) {
  typed[field.name] = field.value;
  sessionStorage.setItem(location.pathname, JSON.stringify(typed));
}

function restore() {
  for (const field of byId("fixed").querySelectorAll("[name]")) {
    field.value = typed[field.name] ?? field.value;
    if (field.selectedIndex < 0) field.selectedIndex = 0;
  }
  if (byId("filters")) filterExperts();
}

async function replaceFixedPart() {
  const fresh = await ask(byId("fixed").dataset.from);
  const focused = document.activeElement.name;
  byId("fixed").replaceChildren(...fresh.childNodes);
  restore();
  if (focused) document.getElementsByName(focused)[0]?.focus();
}

async function refresh() {
  let trouble = "";
  try {
    update(byId("status"), await ask(byId("status").dataset.from));
    if (byId("health").dataset.digest !== byId("fixed").firstElementChild?.dataset.digest) await replaceFixedPart();
  } catch (words) {
    trouble = words;
  }
  byId("trouble").textContent = trouble;
  byId("status").classList.toggle("old", trouble !== "");
  setTimeout(refresh, REFRESH_MS);
  drawCharts();
}

const COLOURS = ["#3b82f6", "#f59e0b", "#10b981", "#ec4899", "#8b5cf6", "#06b6d4", "#a3a30b", "#94a3b8"];
const GRID = { color: "#8883" };
const CHARTS = {
  days: ({ days, series }) => ({
    type: "bar",
    data: {
      labels: days,
      datasets: series.map(([label, data], at) => ({ label, data, backgroundColor: COLOURS[at % COLOURS.length] })),
    },
    options: {
      plugins: { legend: { position: "bottom", labels: { boxWidth: 12 } } },
      scales: {
        x: { stacked: true, grid: { display: false }, ticks: { maxRotation: 0, autoSkipPadding: 12 } },
        y: { stacked: true, grid: GRID, ticks: { precision: 0, maxTicksLimit: 6 } },
      },
    },
  }),
  band: ({ unit, times, low, difference, high }) => ({
    type: "line",
    data: {
      labels: times,
      datasets: [
        { label: "At least", data: low, borderWidth: 0 },
        { label: "At most", data: high, borderWidth: 0, fill: "-1", backgroundColor: `${COLOURS[0]}33` },
        { label: "Difference", data: difference, borderWidth: 2, borderColor: COLOURS[0] },
      ],
    },
    options: {
      elements: { point: { radius: 0 } },
      plugins: { legend: { display: false } },
      scales: {
        x: { type: "linear", grid: GRID, title: { display: true, text: unit }, ticks: { maxRotation: 0 } },
        y: { beginAtZero: true, grid: { color: ({ tick }) => (tick?.value === 0 ? "#888" : GRID.color) } },
      },
    },
  }),
};

function drawCharts() {
  for (const chart of Object.values(Chart.instances)) if (!chart.canvas.isConnected) chart.destroy();
  for (const figure of document.querySelectorAll("[data-chart]")) {
    if (figure.drawn === figure.dataset.chart) continue;
    const facts = JSON.parse((figure.drawn = figure.dataset.chart));
    const config = CHARTS[facts.kind](facts);
    Chart.defaults.color = getComputedStyle(figure).color;
    const canvas = figure.firstChild ?? figure.appendChild(document.createElement("canvas"));
    Chart.getChart(canvas)?.destroy();
    new Chart(canvas, config);
  }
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

async function suggest(field) {
  const words = field.value;
  const found = await ask("products", { method: "POST", body: new URLSearchParams({ words }) }).catch(() => null);
  if (found && words === field.value) byId("titles").replaceChildren(...found.childNodes);
}

// What stands whole somewhere is sought whole, so "car" does not find "Carry out".
function filterExperts() {
  const { column, product, words } = Object.fromEntries(new FormData(byId("filters")));
  const rows = [...byId("experts").tBodies[0].rows];
  const texts = rows.map((row) => row.querySelector(".text").textContent.toLowerCase());
  const tests = (words.toLowerCase().match(/\S+/g) ?? []).map((word) => {
    const whole = new RegExp(`(?<![\\p{L}\\p{N}_])${word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")}(?![\\p{L}\\p{N}_])`, "u");
    return texts.some((text) => whole.test(text)) ? (text) => whole.test(text) : (text) => text.includes(word);
  });
  const numbered = rows.find((row) => row.dataset.expert === words.trim().replace(/^(expert\s*|#)/i, ""));
  const has = (listed, wanted) => !wanted || JSON.parse(listed ?? "[]").includes(wanted);
  rows.forEach((row, at) => {
    const fits = has(row.dataset.columns, column) && has(row.dataset.products, product);
    row.hidden = !(fits && (numbered ? row === numbered : tests.every((test) => test(texts[at]))));
  });
  const isFiltered = column || product || words.trim();
  const count = rows.filter((row) => row.dataset.expert && !row.hidden).length;
  byId("found").textContent = !isFiltered ? "" : count ? `Found ${count} of ${rows.length - 1}.` : "No expert fits that.";
}

document.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target.id === "profile") predict(event.target);
});
document.addEventListener("click", ({ target }) => {
  const choice = target.closest("[data-field]");
  if (!choice) return;
  const field = byId("profile").elements[choice.dataset.field];
  field.value = choice.value;
  remember(field);
  predict(byId("profile"));
});
for (const kind of ["input", "change"]) {
  document.addEventListener(kind, ({ target }) => {
    remember(target);
    if (target.closest("#filters")) filterExperts();
    if (kind === "input" && target.list?.id === "titles") suggest(target);
  });
}
Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false, locale: "en" });
Object.assign(Chart.defaults.interaction, { mode: "index", intersect: false });
restore();
drawCharts();
noteAnswer();
setTimeout(refresh, REFRESH_MS);
