// A ledger: its header, and its first trades.

import { basis, evidenceKey } from "./basis.js";
import { get, number, utc, words } from "./common.js";
import { attempted, card, figures, joined, link, title } from "./parts.js";
import { single } from "./ranges.js";
import { tradeList } from "./trades.js";

const SHOWN_TRADES = 25;

async function trades(ledger) {
  const { data, next, coverage } = await get("trades", { ledger, limit: SHOWN_TRADES });
  return [await tradeList(data, "No trade is stored."), basis(`${next ? `The first ${data.length}. ` : ""}${evidenceKey(data)}`, coverage)];
}

export async function ledgerView(key) {
  const { data, header, lake } = await get(`ledgers/${key}`);
  const { ledger } = data;
  const summary = figures([
    ["Closed", data.closed_at.slice(0, 10), utc(data.closed_at).slice(11)],
    ["Transactions", header && number(header.tx_count), header && `${number(header.tx_count - header.successful_tx_count)} failed`],
    ["Operations", header && number(header.op_count), header && "of failed transactions too"],
    ["Protocol", header?.protocol_version],
  ]);
  const readFrom = header ? "From the ledger's header, transaction set and results." : `The counts are in the lake, which did not give them: ${words(lake)}.`;
  const neighbours = joined(link("ledger", ledger - 1, "Previous"), link("ledger", ledger + 1, "Next"));
  return [
    title(`Ledger ${number(ledger)}`, data.hash, neighbours),
    card(null, summary, basis(readFrom, { ledgers: single(ledger) })),
    await attempted("Trades", trades(ledger)),
  ];
}
