
function sortable(table) {
  const body = table.tBodies[0], original = [...body.rows];
  for (const head of table.tHead.rows[0].cells) {
    const value = row => +row.cells[head.cellIndex].dataset.value || 0;
    head.onclick = () => body.append(...[...original].sort((a, b) => value(b) - value(a)));
  }
}

function bringToLife(article) {
  const all = selector => [...article.querySelectorAll(selector)];
  const [graph, up, fit] = all(".graph, .up, .fit"), diagrams = all(".diagram"), edges = all(".edge");
  const timeline = new Timeline(article.querySelector(".timeline")), kinds = timeline.kinds();
  const boxOf = path => all(".box").find(box => box.dataset.path === path);
  let chosen = "";

  function show(diagram) {
    for (const other of diagrams) other.hidden = other !== diagram;
    const { path } = diagram.dataset, svg = diagram.firstElementChild;
    up.hidden = !path;
    up.textContent = `← Out of ${path}`;
    up.onclick = () => reveal(boxOf(path));
    fit.hidden = svg.width.baseVal.value <= diagram.clientWidth && svg.height.baseVal.value <= 550;
  }

  function reveal(box) {
    const diagram = box.closest(".diagram");
    show(diagram);
    const inner = box.getBoundingClientRect(), outer = diagram.getBoundingClientRect();
    diagram.scrollBy(inner.x - outer.x - (outer.width - inner.width) / 2, inner.y - outer.y - outer.height / 2);
  }

  function light(path) {
    for (const edge of edges) edge.classList.toggle("lit", edge.dataset.from === path || edge.dataset.to === path);
  }

  function choose(path) {
    chosen = chosen === path ? "" : path;
    for (const each of all(".box, tbody tr")) each.classList.toggle("chosen", each.dataset.path === chosen);
    light(chosen);
    timeline.single(chosen);
  }

  for (const box of all(".box")) {
    const { path } = box.dataset;
    box.onclick = () => {
      if (!box.classList.contains("folded")) return choose(path);
      const inner = diagrams.find(diagram => diagram.dataset.path === path);
      reveal(inner.querySelector(".box"));
    };
    box.onkeydown = event => { if (event.key === "Enter") box.onclick(); };
    box.onpointerenter = () => light(path);
    box.onpointerleave = () => light(chosen);
  }
  for (const row of all("tbody tr")) {
    row.querySelector("button").onclick = () => { choose(row.dataset.path); reveal(boxOf(row.dataset.path)); };
  }
  fit.onclick = () => fit.setAttribute("aria-pressed", graph.classList.toggle("fitted"));
  for (const entry of all("[data-kind]")) entry.hidden = !kinds.has(entry.dataset.kind);
  sortable(article.querySelector("table"));
  reveal(diagrams[0].querySelector(".broken") ?? diagrams[0].querySelector(".box") ?? diagrams[0]);
}

document.querySelectorAll("article").forEach(bringToLife);
