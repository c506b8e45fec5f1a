// What a figure rests on: its evidence, the gaps in its coverage, and the verdict on its ledgers.

import { counted, html, number, words } from "./common.js";
import { intersection, size, spelled, union } from "./ranges.js";

// A tone, a label and its meaning.
const EVIDENCE = {
  proven: ["good", "proven", "the ledger's hash covers what it was read from"],
  unproven: ["warn", "unproven", "the export rewrote its event, and kept no original to hash"],
  uncommitted: ["plain", "not hashed", "it was read from entry changes or classic events, which no ledger's hash covers"],
};

// The API's other reasons are shown by their names.
const GAPS = {
  not_indexed: "not indexed",
  not_watched: "not watched",
  failed: "failed verification",
  stale: "waiting to be derived again",
  unreadable: "not readable without the bucket",
  unbalanced: "the lines do not add up",
  unchecked_token: "a token's events are not borne out by a balance",
};

let verdict;
let lake;

export function setVerdict(status) {
  ({ verdict, lake } = status);
}

// From the lake's first ledger to this one.
export function indexedThrough(last) {
  const [oldest] = lake ? union([...lake.covered, ...lake.index_only]) : [];
  return { first: Math.min(oldest?.first ?? last, last), last };
}

export function evidence(name) {
  const [tone, label, meaning] = EVIDENCE[name];
  return html("span", { class: `${tone} toned`, title: meaning }, label);
}

// A tooltip is out of a finger's reach, so the labels that some rows have are explained in words.
export function evidenceKey(rows) {
  const used = [...new Set(rows.map((it) => EVIDENCE[it.evidence]))];
  return used.map(([, label, meaning]) => `“${label}” means that ${meaning}.`).join(" ");
}

// With no sources, it is the verdict on the lake.
function verification(ledgers, sources) {
  if (!verdict) return ["plain", "not verified."];
  const standings = sources.length ? sources.map((name) => verdict.sources.find((it) => it.name === name)) : [verdict.lake];
  const failures = [verdict.lake, ...standings].flatMap((it) => Object.values(it?.failed ?? {}).flat());
  const failed = intersection([ledgers], [...failures, ...verdict.contradicted]);
  if (failed.length) return ["bad", `verification failed in ${spelled(failed)}.`];
  const verified = standings.reduce((all, it) => intersection(all, (it?.verified ?? []).map(({ ledgers }) => ledgers)), [ledgers]);
  if (!verified.length) return ["plain", "not verified."];
  const anchored = size(intersection(verified, verdict.anchored));
  const anchoring = anchored === size(verified) ? "and anchored" : anchored ? `${number(anchored)} of them anchored` : "but not anchored";
  const isWhole = size(verified) === size([ledgers]);
  return [isWhole ? "good" : "plain", `${isWhole ? "verified" : `${counted(size(verified), "ledger")} verified`}, ${anchoring} to a trusted hash.`];
}

// The foot of a card. `coverage` is the API's, or only `{ ledgers }` for what is read from the lake.
export function basis(readFrom, { ledgers, sources = [], gaps = [] } = {}) {
  const lines = [html("p", {}, readFrom)];
  if (ledgers) {
    const [tone, text] = verification(ledgers, sources);
    lines.push(html("p", { class: `dot ${tone}` }, `${spelled([ledgers]).replace("l", "L")}: ${text}`));
  }
  for (const [reason, same] of Map.groupBy(gaps, (it) => it.reason)) {
    const where = union(same.flatMap((it) => it.ledgers));
    lines.push(html("p", { class: "dot warn" }, `Incomplete: ${GAPS[reason] ?? words(reason)}${where.length ? ` in ${spelled(where)}` : ""}.`));
  }
  return html("div", { class: "basis" }, ...lines);
}
