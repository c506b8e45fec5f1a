// A card with a chart, and the choice of its market and period.

import { basis } from "./basis.js";
import { drawCandles, shortPrice } from "./chart.js";
import { get, html, utc } from "./common.js";
import { card, empty } from "./parts.js";

const SHOWN_CANDLES = 60;
const PERIODS = { minute: "Minutes", hour: "Hours", day: "Days" };

// Takes two tokens. Gives a label and a market, as `offer` takes them.
export function chainMarket(base, quote) {
  const units = base.decimals === null || quote.decimals === null ? "smallest" : "whole";
  const candles = (params) => get("candles", { base: base.name ?? base.asset, quote: quote.name ?? quote.asset, units, ...params });
  const unit = `${quote.label} for one ${base.label}${units === "whole" ? "" : ", in smallest units"}`;
  return [`${base.label} / ${quote.label}`, { unit, candles, readFrom: "From this pair's trades on every venue. One trader can set it." }];
}

export class CandleCard {
  // By label: `{ unit, readFrom, candles(params) }`, where `candles` gives a page as `/v1/candles` does.
  markets = new Map();
  #market = html("select", { "aria-label": "Market", hidden: "" });
  #period = html("select", { "aria-label": "Period", hidden: "" }, ...Object.entries(PERIODS).map(([value, name]) => html("option", { value }, name)));
  #price = html("p", { class: "price" });
  #chart = html("div", { class: "chart" });
  #foot = basis("");
  #candles = [];

  constructor(name, none) {
    this.none = none;
    this.node = card(null, html("div", { class: "bar" }, html("h2", {}, name), this.#market, this.#period), this.#price, this.#chart, this.#foot);
    this.node.addEventListener("change", () => this.load().catch((error) => this.clear(error.message)));
    new ResizeObserver(() => requestAnimationFrame(() => this.#draw())).observe(this.#price);
  }

  offer(markets) {
    for (const [label, market] of markets) {
      if (!this.markets.has(label)) this.#market.append(html("option", { value: label }, label));
      this.markets.set(label, market);
    }
    this.#market.hidden = this.#period.hidden = !this.markets.size;
  }

  async load() {
    const chosen = () => [this.#market.value, this.#period.value];
    const [label, period] = chosen();
    const market = this.markets.get(label);
    const page = await market?.candles({ period, order: "desc", limit: SHOWN_CANDLES });
    if (`${chosen()}` !== `${[label, period]}`) return;
    this.#candles = (page?.data ?? []).filter((it) => it.close !== null).reverse();
    if (!this.#candles.length) return this.clear(market ? "This market has no prices yet." : this.none);
    const { close, starts_at } = this.#candles.at(-1);
    this.#price.replaceChildren(html("strong", { title: close }, shortPrice(close)), html("span", { class: "quiet" }, market.unit));
    this.#foot.replaceChildren(...basis(`The close of the ${period} from ${utc(starts_at)}. ${market.readFrom}`, page.coverage).children);
    this.#draw();
  }

  clear(why) {
    this.#candles = [];
    this.#price.replaceChildren();
    this.#foot.replaceChildren();
    this.#chart.replaceChildren(empty(why));
  }

  // A card that is not yet in the document has no width, and is drawn when it gets one.
  #draw() {
    const width = this.#chart.clientWidth;
    if (this.#candles.length && width) this.#chart.replaceChildren(drawCandles(this.#candles, this.#period.value, width));
  }
}
