// The address holds the filters and the chosen finding, so that a link shows what its sender saw.
const byId = id => document.getElementById(id);
const form = byId("filters"), map = JSON.parse(byId("map").textContent);
const fields = [...form.elements], facets = ["backend", "family", "kind", "severity", "state"];
const groups = [...document.querySelectorAll(".group")].map(group => [group, [...group.querySelectorAll(".entry")]]);
// By id, all that a search looks at: what an entry shows, but for its script.
const texts = new Map(groups.flatMap(([, entries]) => entries).map(entry => {
  const shown = [...entry.querySelectorAll(":scope > p, :scope > div")].map(each => each.textContent);
  return [entry.dataset.id, [...Object.values(entry.dataset), ...shown].join(" ").toLowerCase()];
}));
const address = () => new URLSearchParams(location.hash.slice(1));

function squares(op, dtype) {
  const lacks = backend => map.lacking[backend]?.includes(op) ? "it lacks this operator" : "it lacks this dtype, or none was asked for";
  return map.backends.map(backend => [backend, ...map.cells[`${backend} ${op} ${dtype}`] ?? ["untested", lacks(backend), []]]);
}
const findingsOf = cell => squares(...cell.split(" ")).flatMap(([, , , ids]) => ids);

function filter(chosen) {
  const wanted = Object.fromEntries(fields.map(field => [field.name, field.value]));
  const words = wanted.q.toLowerCase().split(/\s+/), inCell = wanted.cell && new Set(findingsOf(wanted.cell));
  const fits = ({dataset: data}) => facets.every(name => ["", data[name]].includes(wanted[name]))
    && words.every(word => texts.get(data.id).includes(word))
    && (wanted.from || !("unmet" in data)) && (!inCell || inCell.has(data.id));
  let shown = 0;
  for (const [group, entries] of groups) {
    for (const entry of entries) entry.hidden = !(entry.dataset.id === chosen || fits(entry));
    const [first, ...others] = entries.filter(entry => !entry.hidden);
    group.hidden = !first;
    if (!first) continue;
    shown++;
    group.querySelector(".headline").textContent = first.dataset.headline;
    group.querySelector(".more").textContent = others.length ? `and ${others.length} more like it` : "";
  }
  byId("absent").hidden = !chosen || texts.has(chosen);
  byId("absent").textContent = `This report has no finding ${chosen}.`;
  byId("shown").textContent = `${shown} of ${groups.length} groups${wanted.cell && `, hit in ${wanted.cell}`}`;
  byId("clear").hidden = !fields.some(field => field.value);
}

function filters(more) {
  return new URLSearchParams([...fields.map(field => [field.name, field.value]), ...more].filter(([, value]) => value));
}

function follow() {
  if (location.hash === "#coverage") return;
  const given = address(), chosen = given.get("id");
  for (const field of fields) field.value = given.get(field.name) ?? "";
  filter(chosen);
  if (!byId("absent").hidden) byId("absent").scrollIntoView();
  for (const [group, entries] of groups) {
    for (const entry of entries) {
      if (entry.classList.toggle("chosen", entry.dataset.id === chosen)) {
        group.open = true;
        entry.focus();
        entry.scrollIntoView();
      }
    }
  }
}

function go(more = []) {
  history.pushState(null, "", `#${filters(more)}`);
  follow();
}

function draw(family) {
  const table = Object.assign(document.createElement("table"), {className: "map"});
  const heading = (row, text) => row.append(Object.assign(document.createElement("th"), {textContent: text}));
  const head = table.createTHead().insertRow(), body = table.createTBody();
  for (const text of ["", ...map.dtypes]) heading(head, text);
  for (const op of map.families[family.dataset.family]) {
    const row = body.insertRow();
    heading(row, op);
    for (const dtype of map.dtypes) {
      const button = row.insertCell().appendChild(document.createElement("button"));
      const lines = squares(op, dtype).map(([backend, state, text]) => {
        button.append(Object.assign(document.createElement("span"), {className: `mark ${state}`}));
        return `${backend}: ${text}`;
      });
      Object.assign(button, {tabIndex: -1, title: [`${op} in ${dtype}`, ...lines].join("\n")});
      button.dataset.cell = `${op} ${dtype}`;
    }
  }
  table.querySelector("button").tabIndex = 0;
  family.querySelector(".scroll").replaceChildren(table);
}

form.onsubmit = event => event.preventDefault();
form.oninput = () => {
  history.replaceState(null, "", `#${filters([])}`);
  filter();
};
onhashchange = follow;
for (const family of document.querySelectorAll(".family")) family.addEventListener("toggle", () => draw(family), {once: true});

addEventListener("focusin", ({target}) => {
  if (target.dataset.cell) byId("cell").textContent = target.title;
});
addEventListener("keydown", event => {
  const move = {ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0]}[event.key];
  if (!move || !event.target.dataset.cell) return;
  const cell = event.target.parentElement, rows = cell.closest("table").rows;
  const next = rows[cell.parentElement.rowIndex + move[0]]?.cells[cell.cellIndex + move[1]]?.querySelector("button");
  event.preventDefault();
  if (next) {
    [event.target.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  }
});
addEventListener("click", async event => {
  const target = event.target.closest("a, button");
  if (target?.hash?.startsWith("#id=") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    go([["id", new URLSearchParams(target.hash.slice(1)).get("id")]]);
  } else if (target?.dataset.cell) {
    target.focus();
    if (!findingsOf(target.dataset.cell).length) return;
    for (const field of fields) field.value = field.name === "cell" ? target.dataset.cell : "";
    go();
    byId("findings").focus();
  } else if (target?.id === "clear") {
    for (const field of fields) field.value = "";
    go();
    form.elements.q.focus();
  } else if (target?.className === "copy") {
    getSelection().selectAllChildren(target.previousElementSibling);
    await navigator.clipboard.writeText(target.previousElementSibling.textContent);
    target.textContent = "Copied";
  }
});
follow();
