// The verdict, what is wrong, the figures, and each source's coverage.

import { byId, counted, duration, html, number, row, utc } from "./common.js";
import { empty, figures, link } from "./parts.js";
import { single, size, spelled, union } from "./ranges.js";

// What a ledger can be to a source, and its tone. A source is as bad as the first that it has.
const STATES = { failed: "bad", missing: "absent", stale: "warn", unverified: "plain", verified: "good" };
const SHOWN_NAMES = 3;

// Counts each ledger once, under the first of the states that has it.
function tally(rangesByState) {
  let seen = [];
  const counts = Object.keys(STATES).map((state) => {
    const before = size(seen);
    seen = union([...seen, ...rangesByState[state]]);
    return [state, size(seen) - before];
  });
  return Object.fromEntries(counts);
}

// The lake and each source in use, with what the verdict says of it.
function subjects({ lake, served, verdict }) {
  const inUse = served.sources.filter((it) => it.enabled || it.covered.length || it.stale.length);
  const standing = (name) => verdict?.sources.find((it) => it.name === name);
  const all = inUse.map((source) => ({ ...source, standing: standing(source.name) }));
  if (lake) all.unshift({ ...lake, covered: union([...lake.covered, ...lake.index_only]), name: "lake", standing: verdict?.lake });
  return all.map((it) => {
    const ranges = {
      failed: Object.values(it.standing?.failed ?? {}).flat(),
      missing: it.missing,
      stale: it.stale,
      unverified: it.standing?.unverified ?? it.covered,
      verified: (it.standing?.verified ?? []).map(({ ledgers }) => ledgers),
    };
    const counts = tally(ranges);
    return { ...it, ranges, counts, state: Object.keys(STATES).find((state) => counts[state]) };
  });
}

// Sources with the same trouble in the same ledgers share a finding.
function findings(all, { lake, lake_error, verdict }) {
  const found = new Map();
  const add = (name, tone, what, ranges, mend) => {
    if (!ranges?.length) return;
    const text = `${what} in ${spelled(ranges)}`;
    found.set(text, { tone, text, mend, names: [...(found.get(text)?.names ?? []), name] });
  };
  for (const { name, standing, missing, stale } of all) {
    for (const [gate, ranges] of Object.entries(standing?.failed ?? {})) {
      add(name, "bad", `failed ${gate}`, ranges, "ledgerproof repair BUCKET");
    }
    add(name, "warn", "not indexed", missing, "ledgerproof ingest BUCKET");
    add(name, "warn", "stale", stale, name === "lake" ? "ledgerproof ingest BUCKET" : "ledgerproof rebuild --stale");
    add(name, "warn", "unattested code ran", standing?.unattested, "ledgerproof verify --gate wasm");
  }
  add("lake", "bad", "broken link", lake?.broken_links.map(single), "ledgerproof repair BUCKET");
  add("chain", "bad", "a trusted hash is contradicted", verdict?.contradicted, "ledgerproof verify");
  add("served tier", "bad", "nothing to check the rows against", verdict?.unvouched, "ledgerproof verify BUCKET");
  const others = [lake_error, lake?.broken_parts.length && `${counted(lake.broken_parts.length, "part")} set aside as broken`];
  const ofLake = others.filter(Boolean).map((text) => ({ tone: "bad", text, names: ["lake"] }));
  const listed = [...ofLake, ...found.values()];
  if (verdict?.ok === false && !listed.some(({ tone }) => tone === "bad")) {
    listed.push({ tone: "bad", text: "the last run did not pass", mend: "ledgerproof verify", names: ["verify"] });
  }
  return listed.toSorted((a, b) => (b.tone === "bad") - (a.tone === "bad"));
}

function headline({ served, verdict }, all, found) {
  if (found.some(({ tone }) => tone === "bad")) return ["bad", "Something needs attention"];
  if (served.newest === null) return ["absent", "Nothing is indexed yet"];
  if (found.length) return ["warn", "Indexed, with warnings"];
  if (!verdict) return ["plain", "Indexed, and not yet verified"];
  if (all.some(({ state }) => state === "unverified")) return ["plain", "Some ledgers await verification"];
  return ["good", "Everything indexed is verified"];
}

function totals({ at, served, verdict, bucket }, all) {
  const stored = union(served.sources.flatMap((it) => [...it.covered, ...it.stale]));
  const doubted = union(all.flatMap(({ ranges: { verified, ...others } }) => Object.values(others).flat()));
  const verified = size(union([...stored, ...doubted])) - size(doubted);
  const behind = bucket?.newest && Math.max(bucket.newest - (served.newest ?? 0), 0);
  const ago = verdict && duration((Date.parse(at) - Date.parse(verdict.at)) / 1000);
  return figures([
    ["Newest ledger", served.newest && link("ledger", served.newest, number(served.newest)), served.newest_closed_at && utc(served.newest_closed_at)],
    ["Lag", served.lag_seconds === null ? null : duration(served.lag_seconds),
      typeof behind === "number" ? `${counted(behind, "ledger")} behind the bucket` : "since that ledger closed"],
    ["Ledgers indexed", number(size(stored)),
      served.pruned_below ? `pruned below ${number(served.pruned_below)}` : `in ${counted(stored.length, "range")}`],
    ["Ledgers verified", verdict && number(verified), verdict ? `last run ${ago} ago` : "ledgerproof verify has not run"],
  ]);
}

function sourceRow({ name, counts, state, covered, standing }, described) {
  const parts = Object.entries(counts).filter(([, count]) => count).toReversed();
  const share = parts.map(([state, count]) => {
    const part = html("span", { class: STATES[state], title: `${counted(count, "ledger")} ${state}` });
    part.style.flexGrow = count;
    return part;
  });
  const source = described.find(({ source }) => source === name);
  const isIdle = source?.watch?.length === 0 && !source.watch_account?.length && state !== "failed";
  const verdict = isIdle ? "nothing watched" : state ? `${number(counts[state])} ${state}` : "empty";
  const unknown = standing?.unknown_code.length ? `; unknown code ran in ${spelled(standing.unknown_code)}` : "";
  return row("td", [
    html("span", { title: source?.decoder?.summary ?? "" }, name),
    html("div", { class: "share" }, ...share),
    html("span", { title: covered.length ? `Has ${spelled(covered)}${unknown}` : "" }, verdict),
  ]);
}

function findingItem({ tone, names, text, mend }) {
  const who = names.length > SHOWN_NAMES ? counted(names.length, "source") : names.join(", ");
  const subject = html("strong", { title: names.join(", ") }, who);
  return html("li", { class: `dot ${tone}` }, subject, `: ${text}`, html("code", {}, mend ?? ""));
}

export function showStanding(status, described) {
  const all = subjects(status);
  const found = findings(all, status);
  const [tone, title] = headline(status, all, found);
  const { verdict, summary, served } = status;
  const anchoring = verdict?.anchored.length ? `Anchored to a trusted hash: ${spelled(verdict.anchored)}.` : "No ledger is anchored to a trusted hash.";
  byId("network").textContent = status.network ?? "";
  for (const id of ["headline", "verdict"]) Object.assign(byId(id), { className: `dot ${tone}`, textContent: title });
  byId("subhead").textContent = served.newest === null
    ? "Run ledgerproof ingest, and this page will fill by itself."
    : `${summary[0].toUpperCase()}${summary.slice(1)}. ${anchoring}`;
  byId("figures").replaceChildren(totals(status, all));
  byId("wrong").hidden = !found.length;
  byId("findings").replaceChildren(...found.map(findingItem));

  const byState = Map.groupBy(all.filter(({ state }) => state), ({ state }) => state);
  byId("tally").textContent = [...byState].map(([state, { length }]) => `${length} ${state}`).join(", ");
  const rows = all.filter(({ state }) => state).map((it) => sourceRow(it, described));
  byId("sources").replaceChildren(rows.length ? html("table", {}, html("tbody", {}, ...rows)) : empty("No source has written a ledger."));
  const key = ([state, tone]) => html("span", { class: `dot ${tone}` }, state);
  byId("legend").replaceChildren(...(rows.length ? Object.entries(STATES).toReversed().map(key) : []));
}
