const byId = (id) => document.getElementById(id);

// Shows what the server answers. Its trouble comes as a whole page, of which the alarm is enough.
async function fill(target, url, options) {
  try {
    const response = await fetch(new URL(url, location.origin + location.pathname), options);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    byId("trouble").textContent = response.ok ? "" : (page.querySelector(".alarm") ?? page.body).textContent;
    if (response.ok && target.innerHTML !== page.body.innerHTML) {
      const scrolled = [...target.querySelectorAll(".scroll")].map((box) => box.scrollTop);
      target.replaceChildren(...page.body.childNodes);
      target.querySelectorAll(".scroll").forEach((box, at) => (box.scrollTop = scrolled[at] ?? 0));
    }
  } catch {
    byId("trouble").textContent = "The dashboard does not answer, so these figures are old.";
  }
}

async function refresh() {
  await fill(byId("status"), "standing");
  if (byId("live").dataset.version !== byId("model").dataset.version) location.reload();
  setTimeout(refresh, 3000);
}
setTimeout(refresh, 3000);

byId("profile").addEventListener("submit", (event) => {
  event.preventDefault();
  fill(byId("answer"), "answer", { method: "POST", body: new URLSearchParams(new FormData(event.target)) });
});

byId("search").addEventListener("input", ({ target }) => {
  const words = target.value.toLowerCase().split(/\s+/);
  for (const row of byId("experts").tBodies[0].rows) {
    const text = row.textContent.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
});
