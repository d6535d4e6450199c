"use strict";
// The labels that are given on the page. The browser keeps them, and saves them as a table.

const data = JSON.parse(document.getElementById("data").textContent);
const cards = [...document.querySelectorAll("figure")];
const part = (id) => document.getElementById(id);
const STORE = `rcl review ${location.pathname}`;
const FILE = `labels-${data.title.replace(/[^\w.]+/g, "-")}.csv`;
const KEYED_CLASSES = 9;

let work = storedWork(); // by path: its labels, those that it had before, and whether it is saved
let isKept = true;
let current = null;

// Another review may have taken this page's place. What was never saved outlasts that.
function storedWork() {
  try {
    const { id, entries } = JSON.parse(localStorage.getItem(STORE));
    return new Map(entries.filter(([, entry]) => id === data.id || !entry.isSaved));
  } catch {
    return new Map();
  }
}

function store() {
  try {
    localStorage.setItem(STORE, JSON.stringify({ id: data.id, entries: [...work] }));
  } catch {
    isKept = false;
  }
  show();
}

const pictureOf = (card) => data.pictures[card.dataset.picture];
const suggestionOf = (card) => JSON.parse(card.dataset.suggested);
const sourceOf = (picture) => `data:image/jpeg;base64,${picture.jpeg}`;
const listed = (names) => names.join(", ") || "none";
const spelling = (name) => name.toLowerCase().replace(/[\s_]+/g, "").replace(/\.$/, "");
const unsaved = () => [...work.values()].filter((entry) => !entry.isSaved).length;

function allClasses() {
  return [...new Set([...data.classes, ...[...work.values()].flatMap((entry) => entry.labels)])];
}

function offeredClasses() {
  const typed = spelling(part("name").value);
  const start = (name) => spelling(name).indexOf(typed);
  return allClasses().filter((name) => start(name) >= 0).sort((a, b) => start(a) - start(b));
}

// Where an image has several classes, a click changes one of these.
function presentLabels() {
  const picture = pictureOf(current);
  return work.get(picture.path)?.labels ?? picture.label ?? suggestionOf(current);
}

// A suggestion of a single-label model may name several classes, where they have thresholds.
function acceptable() {
  const given = work.get(pictureOf(current).path)?.labels;
  const labels = data.multi_label && given ? given : suggestionOf(current);
  return data.multi_label || labels.length === 1 ? labels : null;
}

function give(labels, { advances }) {
  const picture = pictureOf(current);
  if (!picture.has_file || !labels) return;
  // Of a new image, the classes that were not chosen are absent. Of a known one, only those removed.
  const before = [...(picture.label ?? allClasses()), ...(work.get(picture.path)?.before ?? [])];
  work.set(picture.path, { labels, before: [...new Set([...before, ...labels])], isSaved: false });
  part("name").value = "";
  store();
  if (advances) move(1);
  else current.focus({ preventScroll: true });
}

function choose(name) {
  if (!data.multi_label) return give([name], { advances: true });
  const labels = presentLabels();
  const changed = labels.includes(name) ? labels.filter((each) => each !== name) : [...labels, name];
  give(changed, { advances: false });
}

function undo() {
  work.delete(pictureOf(current).path);
  store();
}

function select(card) {
  current?.classList.remove("current");
  current = card;
  card.classList.add("current");
  card.focus({ preventScroll: true });
  part("name").value = "";
  show();
}

function move(step) {
  const visible = cards.filter((card) => !card.closest("details:not([open]), [hidden]"));
  const card = visible[visible.indexOf(current) + step] ?? current;
  if (!card) return;
  select(card);
  card.scrollIntoView({ block: "nearest" });
}

function button(content, action) {
  const element = document.createElement("button");
  element.append(...content);
  element.addEventListener("click", action);
  return element;
}

function show() {
  for (const card of cards) {
    const entry = work.get(pictureOf(card).path);
    card.classList.toggle("done", Boolean(entry));
    card.querySelector(".given").textContent = entry ? `✓ ${listed(entry.labels)}` : "";
  }
  part("save").disabled = !work.size;
  part("save").classList.toggle("due", unsaved() > 0);
  part("next-step").hidden = !work.size || unsaved() > 0;
  part("status").textContent = work.size
    ? `${work.size} labelled, ${unsaved()} not saved.${isKept ? "" : " This browser forgets them on a reload."}`
    : "Click an image to label it.";
  if (current) showPanel(pictureOf(current));
}

function showEvidence(picture, heat) {
  const [map, caption] = part("evidence").children;
  part("evidence").hidden = !heat;
  if (!heat) return;
  map.style.backgroundImage = `${heat.style.backgroundImage}, url(${sourceOf(picture)})`;
  caption.textContent = `The bright parts look most like ${heat.dataset.name}.`;
}

function showPanel(picture) {
  const given = work.get(picture.path)?.labels;
  const pressed = data.multi_label ? presentLabels() : (given ?? picture.label ?? []);
  part("panel").hidden = false;
  part("large").hidden = !picture.jpeg;
  if (picture.jpeg) part("large").src = sourceOf(picture);
  part("about").textContent = picture.label ? `Its label was ${listed(picture.label)}.` : "It has no label yet.";
  if (!picture.has_file) part("about").append(" It has no file, so it cannot be labelled here.");
  showEvidence(picture, current.querySelector(".heat"));
  part("controls").hidden = !picture.has_file;
  part("accept").disabled = !acceptable();
  part("accept").textContent = `Accept ${listed(acceptable() ?? suggestionOf(current))}`;
  part("undo").disabled = !given;
  part("choices").replaceChildren(
    ...offeredClasses().map((name, place) => {
      const key = document.createElement("kbd");
      key.textContent = place + 1;
      const isKeyed = place < KEYED_CLASSES && !part("name").value;
      const choice = button(isKeyed ? [key, " ", name] : [name], () => choose(name));
      choice.setAttribute("aria-pressed", pressed.includes(name));
      return choice;
    }),
    ...newClass().map((name) => button([`New class: ${name}`], () => choose(name))),
  );
  part("near").replaceChildren(
    ...picture.near.map((place) => {
      const other = data.pictures[place];
      const image = other.jpeg ? Object.assign(new Image(), { src: sourceOf(other), alt: "" }) : "";
      const labels = work.get(other.path)?.labels ?? other.label;
      const choice = button([image, listed(labels)], () => give(labels, { advances: !data.multi_label }));
      choice.title = other.path;
      return choice;
    }),
  );
}

function typedName() {
  return part("name").value.normalize("NFC").trim().replace(/\s+/g, " ");
}

function newClass() {
  const name = typedName();
  return name && !allClasses().some((each) => spelling(each) === spelling(name)) ? [name] : [];
}

// Enter takes the very name. Tab completes it, as a new class may begin like an old one.
function chooseTyped() {
  const known = allClasses().find((each) => spelling(each) === spelling(typedName()));
  if (typedName()) choose(known ?? typedName());
}

// As rcl writes a cell: a spreadsheet takes what follows an apostrophe as text.
function cell(text) {
  const safe = /^\s*[=+\-@]/.test(text) ? `'${text}` : text;
  return `"${safe.replaceAll('"', '""')}"`;
}

function table() {
  const names = [...work.values()].flatMap((entry) => entry.labels);
  const isPlain = !data.multi_label && !names.some((name) => /[|;[({]/.test(name));
  const rows = [...work].map(([path, { labels, before }]) => {
    const row = [path, isPlain ? labels[0] : JSON.stringify(labels)];
    const absent = before.filter((name) => !labels.includes(name));
    return data.multi_label ? [...row, JSON.stringify(absent)] : row;
  });
  const header = data.multi_label ? "path,labels,absent_labels" : "path,label";
  return `\ufeff${[header, ...rows.map((row) => row.map(cell).join(","))].join("\n")}\n`;
}

function save() {
  if (!work.size) return;
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([table()], { type: "text/csv" }));
  link.download = FILE;
  link.click();
  for (const entry of work.values()) entry.isSaved = true;
  store();
}

function onKeyInName(event) {
  const [first] = offeredClasses();
  if (event.isComposing) return;
  if (event.key === "Enter") chooseTyped();
  else if (event.key === "Escape") select(current);
  else if (event.key === "Tab" && !event.shiftKey && typedName() && first && first !== typedName()) {
    event.preventDefault();
    part("name").value = first;
    show();
  }
}

function onKey(event) {
  const { key, target } = event;
  const hasModifier = event.ctrlKey || event.metaKey;
  if (hasModifier && key.toLowerCase() === "s") save();
  else if (target === part("name")) return onKeyInName(event);
  else if (hasModifier || event.altKey || target === part("filter")) return;
  else if (key === "ArrowRight" || key === "ArrowLeft") move(key === "ArrowRight" ? 1 : -1);
  else if (!current || (["Enter", " "].includes(key) && target.matches("button, a, summary"))) return;
  else if (key === "Enter") give(acceptable(), { advances: true });
  else if (key === "Delete" || key === "Backspace") undo();
  else if (/^[1-9]$/.test(key) && offeredClasses()[key - 1]) choose(offeredClasses()[key - 1]);
  else if (/^\p{L}$/u.test(key)) return part("name").focus();
  else return;
  event.preventDefault();
}

for (const card of cards) {
  const image = card.querySelector("img");
  if (image) Object.assign(image, { loading: "lazy", src: sourceOf(pictureOf(card)) });
  card.addEventListener("focus", () => card !== current && select(card));
}
for (const each of document.querySelectorAll(".file")) each.textContent = FILE;
part("save").addEventListener("click", save);
part("accept").addEventListener("click", () => give(acceptable(), { advances: true }));
part("undo").addEventListener("click", undo);
part("name").addEventListener("input", show);
part("filter").addEventListener("input", ({ target }) => {
  for (const each of document.querySelectorAll("details")) {
    const name = each.querySelector("summary b").textContent;
    each.hidden = !name.toLowerCase().includes(target.value.toLowerCase());
  }
});
document.addEventListener("keydown", onKey);
addEventListener("storage", () => {
  work = storedWork(); // the same page in another tab
  show();
});
addEventListener("beforeunload", (event) => !isKept && unsaved() && event.preventDefault());
show();
