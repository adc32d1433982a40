// Keeps the page up to date, and the reader's place in it.

import * as parts from "./parts.js";

const PAUSE = 1000; // milliseconds between looks
const PATIENCE = 5 * PAUSE;

const byId = (id) => document.getElementById(id);
const drawn = new Map();
const unfolded = new Set(); // the lists that the reader has asked to see in full
let latest = 0;
let timer, lastHeard, opener;

const CONTROLS = "a, button";

// A link or a button may be made anew in a redraw, so it is remembered by its row and its subject.
function placeOf(control) {
  const section = control.closest(":is(div, nav)[id]");
  if (!control.matches(CONTROLS) || !section) return undefined;
  return { section, identity: identityOf(control), index: [...section.querySelectorAll(CONTROLS)].indexOf(control) };
}

const identityOf = (control) => `${control.closest("[data-key]")?.dataset.key} ${control.hash ?? control.value}`;

function focusOn({ section, identity, index }) {
  const controls = [...section.querySelectorAll(CONTROLS)];
  const same = controls.find((control) => identityOf(control) === identity);
  (same ?? controls[index] ?? controls.at(-1) ?? byId("search")).focus({ preventScroll: true });
}

// A countdown changes every second. Replacing all around it would lose a click, or the reader's selection.
function patch(parent, wanted) {
  wanted.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(fresh);
    else if (fresh instanceof Node && old.cloneNode().isEqualNode(fresh.cloneNode())) patch(old, [...fresh.childNodes]);
    else old.replaceWith(fresh);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

// A list with `data-first` starts with that many entries.
function draw(id, data) {
  const room = unfolded.has(id) ? Infinity : Number(byId(id).dataset.first);
  const text = JSON.stringify([data, room]);
  if (drawn.get(id) === text) return;
  drawn.set(id, text);
  const place = byId(id).contains(document.activeElement) && placeOf(document.activeElement);
  patch(byId(id), parts[id](data, room).filter(Boolean));
  if (place) focusOn(place);
}

const currentSubject = () => new URLSearchParams(`subject=${location.hash.slice(1)}`).get("subject");

async function ask(path, query) {
  const reply = await fetch(`${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(PATIENCE) });
  return reply.ok ? reply.json() : { ...query, notes: [await reply.text()] };
}

async function look() {
  const turn = ++latest;
  clearTimeout(timer);
  try {
    const subject = currentSubject();
    const asked = [ask("ui/overview", { search: byId("search").value }), subject && ask("explain", { subject })];
    const [overview, explanation] = await Promise.all(asked);
    if (!overview.headline) throw new Error("the reply is an error");
    if (turn !== latest) return;
    for (const [id, data] of Object.entries(overview)) draw(id, data);
    if (subject) draw("explanation", explanation);
    document.body.classList.remove("stale");
    lastHeard = Date.now();
  } catch {
    if (turn !== latest) return;
    draw("headline", parts.stale(lastHeard));
    draw("explanation", { notes: ["Not known while dnssource does not answer."] });
    document.body.classList.add("stale");
  }
  if (!document.hidden) timer = setTimeout(look, PAUSE);
}

function showSubject() {
  const subject = currentSubject();
  const detail = byId("detail");
  const hadFocus = detail.contains(document.activeElement);
  if (!hadFocus) opener = placeOf(document.activeElement);
  byId("subject").textContent = subject;
  detail.hidden = !subject;
  if (subject) byId("explanation").focus({ preventScroll: true });
  else if (hadFocus && opener) focusOn(opener);
  draw("explanation", {});
  look();
}

function close() {
  history.pushState(null, "", location.pathname + location.search); // an empty fragment would scroll to the top
  showSubject();
}

function onKey(event) {
  if (event.key !== "Escape" || !currentSubject()) return;
  event.preventDefault(); // or it would clear the search too
  close();
}

// The search is kept in the address, for a reload and for a link to a colleague.
function search() {
  const url = new URL(location);
  url.search = byId("search").value && new URLSearchParams({ search: byId("search").value });
  history.replaceState(null, "", url);
  look();
}

function restore() {
  byId("search").value = new URLSearchParams(location.search).get("search") ?? "";
  showSubject();
}

function onClick({ target }) {
  const button = target.closest("button[name]");
  if (button?.name === "unfold") {
    unfolded.add(button.closest("[data-first]").id);
    look();
  } else if (button) {
    byId("search").value = button.value;
    search();
    byId(button.name).parentElement.scrollIntoView();
  }
}

function measure(id) {
  const note = () => document.documentElement.style.setProperty(`--${id}`, `${byId(id).offsetHeight}px`);
  new ResizeObserver(note).observe(byId(id));
}

["bar", "detail"].forEach(measure);
byId("search").addEventListener("input", search);
byId("close").addEventListener("click", close);
addEventListener("click", onClick);
addEventListener("keydown", onKey);
addEventListener("popstate", restore); // which following a link to a fragment fires too
document.addEventListener("visibilitychange", look);
restore();
