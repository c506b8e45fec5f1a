// A transaction: its outcome, its movements, what protocols made of it, and its proof.

import { amount, learnNames } from "./assets.js";
import { basis, evidence, evidenceKey } from "./basis.js";
import { counted, get, html, number, request, utc, words } from "./common.js";
import { eventList } from "./events.js";
import { action, attempted, card, figures, foreign, item, joined, link, list, title } from "./parts.js";
import { tradeList } from "./trades.js";

// A call can have thousands.
const MOVEMENTS_AT_ONCE = 100;

async function movementItem(it) {
  const side = (word, address) => (address ? [` ${word} `, link("account", address)] : []);
  const what = html("span", {}, it.fill ? "trade" : it.kind,
    ...side("from", it.from_muxed ?? it.from_address), ...side("to", it.to_muxed ?? it.to_address));
  const operation = it.op_type && `operation ${it.op_index + 1}, ${words(it.op_type)}`;
  return item(what, joined(operation, it.memo && html("span", {}, "memo ", foreign(it.memo))), await amount(it.asset, it.amount), evidence(it.evidence));
}

async function movements(hash, ledgers) {
  const { data, names, gaps } = await get(`transactions/${hash}/movements`);
  learnNames(Object.entries(names));
  const rest = [...data];
  const next = () => Promise.all(rest.splice(0, MOVEMENTS_AT_ONCE).map(movementItem));
  const shown = list(await next(), "It moved nothing.");
  const more = action(`Show more of the ${number(data.length)}`, async () => {
    shown.append(...await next());
    more.hidden = !rest.length;
  });
  more.hidden = !rest.length;
  const lacking = gaps.map((gap) => html("p", { class: "dot warn" }, `Incomplete: ${gap}.`));
  const ofCalls = data.some((it) => it.basis === "call" && !names[it.asset]) ? " A token's movement shows only what that token said." : "";
  return [shown, more, ...lacking, basis(`Derived from the whole ledger. ${evidenceKey(data)}${ofCalls}`, { ledgers })];
}

function proof(hash, ledger) {
  const file = `proof-${hash.slice(0, 8)}.json`;
  const download = async () => {
    const href = URL.createObjectURL(await (await request(`proofs/${hash}`)).blob());
    html("a", { href, download: file }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  return card("Proof",
    html("p", {}, `Anyone can check it offline. It shows nothing without the hash of ledger ${ledger} from a source that they trust.`),
    html("pre", {}, `ledgerproof check-proof ${file} --trusted LEDGER_HASH`),
    action("Download the proof", download));
}

async function summary(tx, closedAt, ledgers) {
  const outcome = html("span", { class: `dot ${tx.successful ? "good" : "bad"}` }, tx.successful ? "Succeeded" : "Failed");
  return card(null, figures([
    ["Outcome", outcome, words(tx.result_code)],
    ["Ledger", link("ledger", tx.ledger, number(tx.ledger)), closedAt && utc(closedAt)],
    ["Source", link("account", tx.source_account), counted(tx.op_count, "operation")],
    ["Fee", await amount("native", `${tx.fee_charged}`), tx.fee_account && html("span", {}, "paid by ", link("account", tx.fee_account))],
  ]), basis("From its envelope and its result, which the ledger's hash covers.", { ledgers }));
}

export async function transactionView(hash) {
  const { transaction: tx, lake, rows, truncated, coverage } = await get(`transactions/${hash}`);
  const { ledgers } = coverage;
  const outer = tx?.tx_hash ?? hash;
  const time = get(`ledgers/${ledgers.first}`).then(({ data }) => data.closed_at, () => null);
  // Movements are derived here whatever is watched, so only the other tables' gaps matter.
  const gaps = coverage.gaps.filter(({ reason }) => !["not_watched", "no_classic_events"].includes(reason));
  const decoded = (some) => basis(`${truncated ? "Only the first rows are shown. " : ""}${evidenceKey(some)}`, { ledgers, sources: [...new Set(some.map((it) => it.source))], gaps });
  return Promise.all([
    title("Transaction", outer, outer !== hash && `A fee bump of the transaction ${hash}.`),
    tx ? summary(tx, await time, ledgers) : card(null, html("p", { class: "dot warn" }, `Its outcome is in the lake, which did not give it: ${words(lake)}.`)),
    attempted("Movements", movements(outer, ledgers)),
    rows.trades.length && tradeList(rows.trades).then((trades) => card("Trades", trades, decoded(rows.trades))),
    rows.protocol_events.length && card("Protocol events", eventList(rows.protocol_events), decoded(rows.protocol_events)),
    tx && proof(outer, tx.ledger),
  ]);
}
