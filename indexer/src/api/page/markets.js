// The overview's recent trades, and the markets that its chart offers.

import { learnTokens, token } from "./assets.js";
import { basis, evidenceKey } from "./basis.js";
import { CandleCard, chainMarket } from "./candles.js";
import { byId, get } from "./common.js";
import { card } from "./parts.js";
import { tradeList } from "./trades.js";

const SHOWN_TRADES = 6;
const OFFERED_MARKETS = 8;

const chart = new CandleCard("Market", "Candles come after the first minute of trades.");
byId("market").append(chart.node);

async function busiestMarkets() {
  const { data, tokens } = await get("markets", { limit: OFFERED_MARKETS });
  learnTokens(tokens);
  return Promise.all(data.map(async ({ base, quote }) => chainMarket(await token(base), await token(quote))));
}

export async function showMarkets(offChain) {
  const { data, coverage } = await get("trades", { order: "desc", limit: SHOWN_TRADES });
  const trades = await tradeList(data, "No trades are stored.");
  // Replacing the list would take the keyboard's focus from it.
  if (!byId("trades").contains(document.activeElement)) {
    byId("trades").replaceChildren(card("Recent trades", trades, basis(evidenceKey(data), coverage)));
  }
  try {
    if (chart.markets.size < OFFERED_MARKETS + offChain.length) chart.offer(await busiestMarkets());
    chart.offer(offChain);
    await chart.load();
  } catch (error) {
    chart.clear(error.message);
  }
}
