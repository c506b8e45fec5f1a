// The off-chain feed: its markets, which the chart offers too, and the ECB's newest rates.

import { shortPrice } from "./chart.js";
import { byId, counted, get, html, row, utc } from "./common.js";

const SHOWN_MARKETS = 12;
const SHOWN_CURRENCIES = ["USD", "GBP", "JPY", "CHF"];

function state({ fresh, problem, heard_at, open_gaps, lost_gaps, conflicts }) {
  const gaps = [open_gaps && `${counted(open_gaps, "gap")} to fill`, lost_gaps && `${counted(lost_gaps, "gap")} lost`];
  const leftOut = conflicts && `${counted(conflicts, "trade")} left out`;
  const title = problem ?? (heard_at ? `Heard ${utc(heard_at)}` : "Never heard");
  return html("span", { title }, [fresh ? "fresh" : "silent", ...gaps, leftOut].filter(Boolean).join(", "));
}

async function lastTrade({ venue, pair }) {
  const [trade] = (await get("exchanges/trades", { venue, pair, order: "desc", limit: 1 })).data;
  if (!trade) return "none";
  return html("span", { title: `${trade.amount} at ${trade.price}, ${utc(trade.traded_at)}` }, shortPrice(trade.price));
}

async function lastRates({ newest_at }) {
  if (!newest_at) return "none";
  const day = newest_at.slice(0, 10);
  const shown = (await get("exchanges/rates", { since: day })).data.filter((it) => SHOWN_CURRENCIES.includes(it.currency));
  return html("span", { title: `For one euro on ${day}` }, shown.map((it) => `${it.rate} ${it.currency}`).join(", "));
}

// Returns the markets that the chart can offer.
export async function showExchanges({ markets }) {
  const rowOf = async (it) => row("td", [it.venue, it.pair, await (it.venue === "ecb" ? lastRates : lastTrade)(it), state(it)]);
  const rows = await Promise.all(markets.slice(0, SHOWN_MARKETS).map(rowOf));
  byId("exchanges").replaceChildren(html("table", {}, row("th", ["Venue", "Pair", "Last", "State"]), ...rows));
  const silent = markets.filter(({ fresh }) => !fresh).length;
  byId("venues").textContent = `${counted(markets.length, "market")}${silent ? `, ${silent} silent` : ""}`;
  byId("off-chain").hidden = !markets.length;
  return markets.filter((it) => it.venue !== "ecb").map(({ venue, pair }) => {
    const [base, quote] = pair.split("/");
    const candles = (params) => get("exchanges/candles", { venue, pair, ...params });
    return [`${pair} on ${venue}`, { unit: `${quote} for one ${base}`, candles, readFrom: "Off chain: it rests on the exchange's word." }];
  });
}
