// What the page is made of. Everything from the cluster enters through `append`, as text.

const MAX_ROWS = 200; // of a list that the server does not cut short
const MAX_OF_PEER = 20; // members of another site, so that this one's stay in reach
const MAX_TARGETS = 4; // in one line of the plan
const MAX_REASON = 40; // characters on a chip, whose title has them all
const WORDS = { fallback: "still served", capped: "capped", spare: "spare", offered: "not served" }; // a withheld node has its mark
// How each flag of a name, and each state of a node, looks. Any other is a warning.
const LOOKS = {
  "no address": "wrong",
  "most probes fail": "wrong",
  "lost a node": "idle",
  published: "published",
  withheld: "withheld",
  "without an address": "idle",
  "in no name": "idle",
  "standing by": "idle",
};
const WRITERS = { push: "waits for a push", sync: "waits for external-dns's next sync" };

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.flat().filter(Boolean));
  return made;
}

function link(className, subject, ...children) {
  return Object.assign(element("a", className, ...children), { href: `#${encodeURIComponent(subject)}` });
}

const clock = (time) => new Date(time).toLocaleTimeString();
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const described = (causes) => causes.map((cause) => `${cause.mark} (${cause.detail})`).join(", ");
const joined = (...texts) => texts.filter(Boolean).join(", ");
const titled = (name, setIdentifier) => (setIdentifier ? `${name} (${setIdentifier})` : name);
const lookOf = (word) => LOOKS[word] ?? "fallback";
const flag = (word) => element("span", `flag ${lookOf(word)}`, word);
const note = (text) => text && element("p", "entry", text);

function more(left, troubled, trouble) {
  const share = troubled > 0 && `${troubled === left ? "all" : troubled} of them ${trouble}`;
  return left > 0 && element("span", "dim", joined(`and ${left} more`, share));
}

const button = (className, name, value, text) => Object.assign(element("button", className, text), { name, value });

// The server puts what is in trouble first, so the rest of that is among what it left out.
function cut({ items, total, troubled }, render, trouble, room = Infinity) {
  const shown = items.slice(0, room);
  const rest = more(total - shown.length, troubled - shown.length, trouble);
  return [...shown.map(render), shown.length < items.length ? button("unfold", "unfold", "", rest) : rest].filter(Boolean);
}

const orNone = (rows) => (rows.length ? rows : [element("p", "dim none", "None")]);

function chip(look, node, causes, word, outlook) {
  // Other marks say enough by their names. A reason that somebody wrote is worth its room.
  const reason = causes.find((cause) => cause.mark === "Withheld")?.detail.slice(0, MAX_REASON);
  const words = joined(causes[0]?.mark, reason, word);
  const prospect = (outlook?.safe || outlook?.counting) && element("span", "outlook", `, ${outlook.brief}`);
  const made = link(`chip ${look}`, `node/${node}`, node, words && element("small", "", words, prospect));
  return Object.assign(made, { title: described(causes) });
}

// A member's look and word. A tick is only for one that is listed and not known to fail.
function standing({ verdict, probeIgnored, stillInDns }) {
  if (stillInDns) return ["fallback", "still in DNS"];
  if (probeIgnored && verdict === "published") return ["fallback", "probe fails"];
  if (probeIgnored && verdict === "offered") return ["withheld", "probe fails, not served"];
  return [verdict, WORDS[verdict]];
}

function memberChip(member) {
  if (!member.node) return element("span", "chip", member.addresses[0] ?? member.hosts[0]);
  const [look, word] = standing(member);
  return chip(look, member.node, member.causes, word);
}

// Only its own site can explain another site's node, so this is no link.
function peersChip(member) {
  const [look, word] = standing(member);
  const words = joined(member.causes[0]?.mark, word);
  return element("span", `chip ${look}`, member.node || (member.addresses[0] ?? member.hosts[0]), words && element("small", "", words));
}

const siteTitle = ({ site, own }) => (own ? `site ${site} (here)` : `site ${site}`);

// One line for each site that has the name. `own` are this site's chips.
function siteLines(sites, own) {
  const line = (title, chips) => element("div", "chips", element("span", "site dim", title), chips);
  const theirs = ({ members, offered }) => [...members.map(peersChip), more(offered - members.length)];
  const lines = sites.map((each) => line(joined(siteTitle(each), each.state !== "serving" && each.state), each.own ? own : theirs(each)));
  return sites.some((each) => each.own) || !own.some(Boolean) ? lines : [line("here", own), ...lines];
}

function nodeChip({ node, state, causes, outlook }) {
  return chip(lookOf(state), node, causes, !["published", "withheld"].includes(state) && state, outlook);
}

function zoneCard({ zone, nodes }) {
  const totals = joined(counted(nodes.total, "node"), nodes.troubled && `${nodes.troubled} in trouble`);
  const title = element("h3", "", zone || "No zone", " ", element("span", "dim", totals));
  const card = element("div", "card", title, element("div", "chips", cut(nodes, nodeChip, "in trouble")));
  card.dataset.key = zone;
  return card;
}

function nameRow({ name, setIdentifier, resource, size, flags, why, heldBy, fixed, members, sites }) {
  // A node that was lost shows beside the name, with its mark.
  const flagged = flags.filter((word) => word !== "lost a node").flatMap((word) => [" ", flag(word)]);
  const title = element("div", "", link("", name, titled(name, setIdentifier)), flagged, element("div", "dim", resource));
  const targets = [...members.map(memberChip), ...fixed.map((text) => element("span", "chip", text))];
  const chips = heldBy ? `${heldBy} has this name` : [...targets, more(size - members.length)];
  // Other sites matter only to a name that has members.
  const lines = sites.length && !heldBy && !(fixed.length && !size) ? siteLines(sites, chips) : element("div", "chips", chips);
  const row = element("div", "row", title, element("div", "", why && element("p", "", `It ${why}`), lines));
  row.dataset.key = `${name} ${setIdentifier} ${resource}`;
  return row;
}

function entry({ resource, message, time, warning = true }) {
  const when = time && element("time", "dim", clock(time), " ");
  return element("p", warning ? "entry warning" : "entry", when, element("b", "", resource), " ", message);
}

function stepLine({ name, type, setIdentifier, old, new: wanted, by, note }) {
  const only = (verb, these, those) => {
    const others = new Set(those?.targets);
    const targets = these?.targets.filter((target) => !others.has(target)) ?? [];
    const rest = targets.length > MAX_TARGETS ? ` and ${targets.length - MAX_TARGETS} more` : "";
    return targets.length && `${verb} ${targets.slice(0, MAX_TARGETS).join(" ")}${rest}`;
  };
  const change = joined(only("remove", old, wanted), only("add", wanted, old)) || "change the TTL or a property";
  const subject = element("b", "", link("", name, titled(name, setIdentifier)));
  return element("p", "entry", subject, ` ${type}: ${change} `, element("span", "dim", joined(WRITERS[by], note)));
}

function leavingLine({ node, held, outlook }) {
  const subject = element("b", "", link("", `node/${node}`, `node/${node}`));
  // A hold ends at the drainer's next try, which may come after the node is safe.
  if (!held || outlook?.safe) {
    return element("p", "entry", subject, " ", element("span", outlook.safe ? "outlook right" : "outlook", outlook.text));
  }
  const why = element("span", "dim", joined(held.name && `for ${held.name}`, held.reason));
  return element("p", "entry", subject, element("span", "outlook", ` has its drain held for about ${held.remaining} s more `, why));
}

function probed({ url, state, since, last }) {
  return since ? `${url} ${state} since ${new Date(since).toLocaleString()} (${last})` : `${url} not probed`;
}

function memberLine(member) {
  const { node, addresses, hosts, verdict, causes, probes } = member;
  const [look, word] = standing(member);
  const state = element("b", look, word ?? verdict);
  const results = probes.map((probe) => element("span", "dim", ` ${probed(probe)}`));
  return element("p", "entry", state, ` ${node} ${[...addresses, ...hosts].join(" ")} ${described(causes)}`, results);
}

const weight = (member) => member.causes.length + member.probeIgnored;

function nameLines({ name, setIdentifier, sources, records, heldBy, unprobed, members }, subject) {
  const title = titled(name, setIdentifier);
  const head = [
    title !== subject && element("h3", "", link("", name, title)),
    ...sources.map(({ resource, origin }) => element("p", "dim", `${resource}: ${origin}`)),
  ];
  if (heldBy) return [...head, element("p", "entry", element("b", "withheld", "not in effect"), ` ${heldBy} has this name`)];
  const fixed = records.filter(({ recordType }) => !["A", "AAAA"].includes(recordType));
  return [
    ...head,
    ...fixed.map(({ recordType, targets }) => note(`${recordType} ${targets.join(", ")}`)),
    ...members.toSorted((a, b) => weight(b) - weight(a)).map(memberLine),
    unprobed && element("p", "entry dim", unprobed),
  ];
}

function answerLines({ name, records, sites }, subject) {
  const siteLine = (each) => {
    const heard = each.state === "silent" && `last heard ${clock(each.lastHeard)}`;
    const facts = joined(each.state, `priority ${each.priority}`, `${each.served} of ${each.offered} served`, heard);
    return element("p", "entry", element("b", "", siteTitle(each)), ` ${facts}`);
  };
  return [
    name !== subject && element("h3", "", link("", name, name)),
    ...records.map(({ recordType, targets }) => note(`DNS answers ${recordType} ${targets.join(", ")}`)),
    ...sites.flatMap((each) => [siteLine(each), ...each.members.slice(0, MAX_OF_PEER).map(memberLine)]),
  ];
}

export function explanation({ subject, notes = [], causes = [], troubles = [], problems = [], differences = [], names = [], answers = [] }) {
  const troubleFirst = names.toSorted((a, b) => b.fallingBack - a.fallingBack);
  const lines = [
    ...[described(causes), ...notes].map(note),
    ...troubles.map((text) => element("p", "entry fallback", text)),
    ...problems.map(entry),
    ...differences.map(stepLine),
    ...answers.flatMap((answer) => answerLines(answer, subject)),
    answers.length > 0 && names.length > 0 && element("h3", "", "This site's members"),
    ...troubleFirst.flatMap((name) => nameLines(name, subject)),
  ].filter(Boolean);
  const left = lines.length - MAX_ROWS;
  return [...lines.slice(0, MAX_ROWS), left > 0 && element("p", "dim", `and ${left} more lines: see dnssource explain`)];
}

export const headline = ({ level, answer, details }) => [element("b", level, answer), " ", details.join(" · ")];
export const alerts = (texts) => texts.map((text) => element("li", "", text));
export const zones = (part, room) => orNone(cut(part, zoneCard, "with nodes in trouble", room));
export const names = (part, room) => orNone(cut(part, nameRow, "in trouble", room));
export const problems = (part, room) => orNone(cut(part, entry, "", room));
export const recent = (items, room) => orNone(cut({ items, total: items.length }, entry, "", room));
export const waiting = ({ nodes, plan }, room) => orNone([...cut(nodes, leavingLine, "", room), ...cut(plan, stepLine, "", room)]);

// Each total leads to what it counts.
export function counts({ names, nodes, problems }) {
  const total = (list, noun) => ([word, count]) => button(`chip ${lookOf(word)}`, list, word, `${counted(count, noun)}: ${word}`);
  const ofProblems = problems && button("chip fallback", "problems", "", counted(problems, "problem"));
  return [...names.map(total("names", "name")), ...nodes.map(total("zones", "node")), ofProblems];
}

export function summary({ backend, records, lastSync }) {
  const sync = lastSync ? `last sync ${clock(lastSync)}` : "no sync yet";
  return [[`${backend} backend`, counted(records, "derived record"), sync].join(" · ")];
}

function peerCard({ name, address, contact, lastHeard, error, serves }) {
  const when = lastHeard ? `last heard ${new Date(lastHeard).toLocaleString()}` : "never heard";
  const [look, ...facts] = {
    heard: ["right", "heard just now", `serves ${counted(serves, "name")}`],
    awaited: ["waiting", "not heard yet", error],
    silent: ["wrong", "silent", when, error],
  }[contact];
  return element("p", "card", element("b", look, `site ${name}`), " ", element("span", "dim", joined(address, ...facts)));
}

export function sites(all) {
  if (!all) return [];
  const facts = element("span", "dim", `here, serves ${counted(all.serves, "name")}`);
  return [element("p", "card", element("b", "", `site ${all.name}`), " ", facts), ...all.peers.map(peerCard)];
}

export const nodeTotals = (total) => [counted(total, "node")];
export const nameTotals = (total) => [counted(total, "name")];

export function stale(lastHeard) {
  const details = lastHeard ? [`What follows is from ${clock(lastHeard)}, and may be out of date.`] : [];
  return { level: "wrong", answer: "dnssource does not answer", details };
}
