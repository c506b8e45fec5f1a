// A candle chart in SVG. Floats place the shapes; each candle's tooltip has the exact figures.

import { counted, svg, utc } from "./common.js";

const HEIGHT = 240;
const PRICES = { top: 10, bottom: 176 };
const VOLUMES = { top: 188, bottom: 220 };
const AXIS_WIDTH = 64;
const GRID_LINES = 4;
const MAX_SLOT = 24;
const LABEL_WIDTH = 96;
const DAY_MILLIS = 86_400_000;

export function shortPrice(price, digits = 6) {
  const notation = price > 0 && (price < 1e-5 || price >= 1e8) ? "scientific" : "standard";
  return Number(price).toLocaleString("en", { maximumSignificantDigits: digits, notation });
}

// Round prices that span the candles.
function gridPrices(candles) {
  const low = Math.min(...candles.map((it) => it.low));
  const high = Math.max(...candles.map((it) => it.high));
  const rough = Math.max(high - low, high / 1000, Number.MIN_VALUE) / GRID_LINES;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  const length = Math.max(Math.ceil(high / step) - first + 1, 2);
  return Array.from({ length }, (_, index) => (first + index) * step);
}

function timeLabel(time, period, newest) {
  const isFarBack = Date.parse(newest) - Date.parse(time) > (period === "minute" ? 1 : 300) * DAY_MILLIS;
  if (period === "day" || isFarBack) return time.slice(0, 10);
  return period === "hour" ? `${time.slice(5, 10)} ${time.slice(11, 16)}` : time.slice(11, 16);
}

const tooltip = (it) =>
  [utc(it.starts_at), ...["open", "high", "low", "close"].map((name) => `${name} ${it[name]}`), counted(it.trades, "trade")].join("\n");

// Takes candles in time order. Periods without trades take no room.
export function drawCandles(candles, period, width) {
  const right = width - AXIS_WIDTH;
  const slot = Math.min(right / candles.length, MAX_SLOT);
  const grid = gridPrices(candles);
  const y = (price) => PRICES.bottom - ((price - grid[0]) / (grid.at(-1) - grid[0])) * (PRICES.bottom - PRICES.top);
  const mostVolume = Math.max(...candles.map((it) => it.base_volume), 1);
  const middle = (index) => right - (candles.length - index - 0.5) * slot;

  const lines = grid.flatMap((price) => [
    svg("line", { class: "grid", x1: 0, x2: right, y1: y(price), y2: y(price) }),
    svg("text", { x: width, y: y(price) + 4, "text-anchor": "end" }, shortPrice(price, 5)),
  ]);
  const shapes = candles.map((it, index) => {
    const bar = (width, top, bottom, attributes) =>
      svg("rect", { x: middle(index) - width / 2, width, y: top, height: Math.max(bottom - top, 1), ...attributes });
    const [top, bottom] = [y(it.open), y(it.close)].sort((a, b) => a - b);
    const volume = (it.base_volume / mostVolume) * (VOLUMES.bottom - VOLUMES.top);
    return svg("g", { class: `candle ${Number(it.close) < Number(it.open) ? "bad" : "good"}` },
      svg("title", {}, tooltip(it)),
      bar(1, y(it.high), y(it.low)),
      bar(slot * 0.62, top, bottom, { rx: 1 }),
      bar(slot * 0.62, VOLUMES.bottom - volume, VOLUMES.bottom, { class: "volume" }));
  });
  const every = Math.ceil(LABEL_WIDTH / slot);
  const labels = candles.flatMap((it, index) =>
    (candles.length - 1 - index) % every || middle(index) < LABEL_WIDTH / 3
      ? []
      : svg("text", { x: middle(index), y: HEIGHT - 4, "text-anchor": "middle" }, timeLabel(it.starts_at, period, candles.at(-1).starts_at)));
  const frame = { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": counted(candles.length, "candle") };
  return svg("svg", frame, ...lines, ...shapes, ...labels);
}
