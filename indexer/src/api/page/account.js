// An account, contract, pool or claimable balance: its balances and its statement.

import { amount, assetLink, learnNames } from "./assets.js";
import { basis, evidence, evidenceKey, indexedThrough } from "./basis.js";
import { get, html, utc } from "./common.js";
import { eventList } from "./events.js";
import { action, attempted, empty, foreign, item, joined, link, list, title } from "./parts.js";

const KINDS = { G: "Account", M: "Muxed account", C: "Contract", L: "Liquidity pool", B: "Claimable balance" };
const NO_BALANCE = { not_seen: "no entry that was read shows it", issuer: "an issuer holds none of its own asset" };
const LINES_AT_ONCE = 20;
const SHOWN_EVENTS = 10;

const namesOf = (assets) => assets.map((it) => [it.asset, it.name]);

async function balances(address) {
  const { ledger, balances, all_assets, coverage } = await get(`accounts/${address}`);
  learnNames(namesOf(balances));
  const balanceItem = async (it) => it.balance === null
    ? item(await assetLink(it.asset), null, "unknown", NO_BALANCE[it.reason])
    : item(await assetLink(it.asset), null, await amount(it.asset, it.balance, { plain: true }));
  const extent = all_assets ? "It holds no other classic asset." : "An asset that did not move in its last indexed ledgers is missing.";
  return [
    list(await Promise.all(balances.map(balanceItem)), "No indexed ledger shows a balance."),
    // Any earlier ledger may have the change that a balance is read from.
    basis(`After ledger ${ledger}, by the address's last entry changes, which no ledger's hash covers. ${extent}`,
      { ...coverage, ledgers: indexedThrough(ledger) }),
  ];
}

async function lineItem(address, line) {
  const isSender = [line.from_address, line.from_muxed].includes(address) || line.change.startsWith("-");
  const other = (isSender ? line.to_muxed ?? line.to_address : line.from_muxed ?? line.from_address) ?? line.issuer;
  const what = html("span", {}, line.fill ? "trade" : line.kind, ...(other ? [isSender ? " to " : " from ", link("account", other)] : []));
  const detail = joined(link("tx", line.tx_hash, utc(line.closed_at)), evidence(line.evidence), line.memo && html("span", {}, "memo ", foreign(line.memo)));
  const balance = line.balance === null ? "balance unknown" : html("span", {}, "balance ", await amount(line.asset, line.balance, { plain: true }));
  return item(what, detail, await amount(line.asset, line.change, { signed: true }), balance);
}

// A gap can show on any page, so the foot tells of all the pages so far.
async function statement(address) {
  const lines = [];
  const gaps = [];
  let cursor = {};
  const shown = html("ul", { class: "items" });
  const none = empty("No indexed ledger that was read has a movement.");
  const foot = html("div", {});
  const load = async () => {
    const { data, balances, next, coverage } = await get(`accounts/${address}/statement`, { order: "desc", limit: LINES_AT_ONCE, ...cursor });
    learnNames(namesOf(balances.assets));
    shown.append(...await Promise.all(data.map((line) => lineItem(address, line))));
    lines.push(...data);
    gaps.push(...coverage.gaps);
    cursor = { cursor: next };
    older.hidden = !next;
    none.hidden = lines.length > 0;
    const read = next ? "The newest lines" : "All the lines";
    foot.replaceChildren(basis(`${read} of the ledgers that the index names, held to the address's entry changes. ${evidenceKey(lines)}`, { ...coverage, gaps }));
  };
  const older = action("Show older lines", load);
  await load();
  return [shown, none, older, foot];
}

// Null for a contract that no source admits.
async function protocolEvents(contract) {
  const { data: admitted } = await get("contracts", { contract });
  if (!admitted.length) return null;
  const { data, coverage } = await get("events", { contract, order: "desc", limit: SHOWN_EVENTS });
  return [
    html("p", {}, `It belongs to ${admitted.map((it) => `${it.source} as a ${it.role}`).join(", and to ")}.`),
    eventList(data, "No event is stored."),
    basis(`Its newest decoded events, trades aside. ${evidenceKey(data)}`, coverage),
  ];
}

export async function accountView(address) {
  const kind = address[0];
  const note = kind === "M" ? "A muxed address has no balance of its own." : kind === "C" && link("asset", address, "As an asset");
  return Promise.all([
    title(KINDS[kind] ?? "Address", address, note),
    kind !== "M" && attempted("Balances", balances(address)),
    attempted("Statement", statement(address)),
    kind === "C" && attempted("Protocol", protocolEvents(address)),
  ]);
}
