// Recent trades, and the markets that the chart offers.

import { drawCandles, shortPrice } from "./chart.js";
import { byId, decimal, empty, get, html, row, utc } from "./common.js";

const SHOWN_TRADES = 10;
const OFFERED_MARKETS = 8;
const SHOWN_CANDLES = 60;
const CLASSIC_DECIMALS = 7;
// The better quote comes later.
const QUOTES = ["XLM", "EURC", "USDC"];

// By label: `{ unit, candles(params) }`, where `candles` gives a page as `/v1/candles` does.
const markets = new Map();
const assets = new Map();

// An asset's short code, its full name, and its decimals where those are known.
function asset(key) {
  const described = ({ name }) => {
    const [code, issuer] = name === "native" ? ["XLM"] : name?.split(":") ?? [`${key.slice(0, 4)}…${key.slice(-4)}`];
    return { key, code, issuer, name: name ?? `${key}, in its smallest units`, places: name ? CLASSIC_DECIMALS : 0 };
  };
  const forgotten = (error) => {
    assets.delete(key);
    throw error;
  };
  if (!assets.has(key)) assets.set(key, get(`assets/${encodeURIComponent(key)}`).then(described, forgotten));
  return assets.get(key);
}

async function amount(key, units) {
  const { code, name, places } = await asset(key);
  return html("span", {}, `${decimal(units, places)} `, html("abbr", { title: name }, code));
}

async function tradeRow(trade) {
  return row("td", [
    html("span", { title: `Ledger ${trade.ledger}, ${utc(trade.closed_at)}` }, trade.closed_at.slice(11, 19)),
    trade.source,
    await amount(trade.sold_asset, trade.sold_amount),
    await amount(trade.bought_asset, trade.bought_amount),
  ]);
}

// The pairs that these trades are most often in.
async function chainMarkets(trades) {
  const pairs = Map.groupBy(trades, (it) => [it.sold_asset, it.bought_asset].sort().join());
  const busiest = [...pairs].sort(([, a], [, b]) => b.length - a.length).slice(0, OFFERED_MARKETS);
  const market = async ([pair]) => {
    const sides = await Promise.all(pair.split(",").map(asset));
    const [base, quote] = sides.sort((a, b) => QUOTES.indexOf(a.code) - QUOTES.indexOf(b.code));
    // Anyone can issue an asset under any code.
    const label = ({ code, issuer }) => (issuer ? `${code} (${issuer.slice(0, 5)})` : code);
    const unit = `${quote.code} for one ${base.code}${base.places && quote.places ? "" : ", in smallest units"}`;
    const candles = (params) => get("candles", { base: base.key, quote: quote.key, ...params });
    return [`${label(base)} / ${label(quote)}`, { unit, candles }];
  };
  return Promise.all(busiest.map(market));
}

export function offer(found) {
  for (const [label, market] of found) {
    if (markets.has(label)) continue;
    markets.set(label, market);
    byId("market").append(html("option", { value: label }, label));
  }
  byId("market").hidden = byId("period").hidden = !markets.size;
}

export async function showTrades() {
  const { data } = await get("trades", { order: "desc" });
  const rows = await Promise.all(data.slice(0, SHOWN_TRADES).map(tradeRow));
  const table = html("table", {}, row("th", ["UTC", "Source", "Sold", "Bought"]), ...rows);
  byId("trades").replaceChildren(rows.length ? table : empty("No trades are stored."));
  if (markets.size < OFFERED_MARKETS) offer(await chainMarkets(data));
}

export async function showMarket() {
  const chosen = () => [byId("market").value, byId("period").value];
  const [label, period] = chosen();
  const market = markets.get(label);
  const page = await market?.candles({ period, order: "desc" });
  if (`${chosen()}` !== `${[label, period]}`) return;
  const priced = (page?.data ?? []).filter((it) => it.close !== null).slice(0, SHOWN_CANDLES).reverse();
  if (!priced.length) {
    byId("price").replaceChildren();
    return byId("chart").replaceChildren(empty(market ? "This market has no prices yet." : "Candles come with the first trades."));
  }
  const { close } = priced.at(-1);
  byId("price").replaceChildren(html("strong", { title: close }, shortPrice(close)), html("span", { class: "quiet" }, market.unit));
  byId("chart").replaceChildren(drawCandles(priced, period, byId("chart").clientWidth));
}
