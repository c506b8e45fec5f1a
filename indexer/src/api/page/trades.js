// Lists of trades.

import { amount } from "./assets.js";
import { evidence } from "./basis.js";
import { html, utc } from "./common.js";
import { item, joined, link, list } from "./parts.js";

async function tradeItem(trade) {
  const [sold, bought] = await Promise.all([amount(trade.sold_asset, trade.sold_amount), amount(trade.bought_asset, trade.bought_amount)]);
  return item(sold, link("tx", trade.tx_hash, utc(trade.closed_at)), html("span", {}, "for ", bought), joined(trade.source, evidence(trade.evidence)));
}

export const tradeList = async (trades, none) => list(await Promise.all(trades.map(tradeItem)), none);
