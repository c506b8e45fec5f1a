// How assets and their amounts are written.

import { decimal, get, html } from "./common.js";
import { foreign, link } from "./parts.js";

// An amount with more characters may break across lines.
const LONG_AMOUNT = 24;
// Anyone can make a token, so what is known of them is dropped now and then.
const FORGET_MILLIS = 60_000;

// By key, each as `/v1/assets` has it. Its `label` has part of an address wherever a code could mislead.
const tokens = new Map();
// A ledger can name a classic asset that the served tier has not seen.
const names = new Map();
setInterval(() => tokens.clear(), FORGET_MILLIS);

// Takes pairs of a key and a classic name or null.
export function learnNames(pairs) {
  for (const [key, name] of pairs) if (name) names.set(key, name);
}

export function learnTokens(found) {
  for (const token of found) tokens.set(spelling(token.asset), Promise.resolve(token));
}

const spelling = (key) => names.get(key) ?? key;

export function token(key) {
  const asked = spelling(key);
  const forgotten = (error) => {
    tokens.delete(asked);
    throw error;
  };
  if (!tokens.has(asked)) tokens.set(asked, get(`assets/${asked}`).catch(forgotten));
  return tokens.get(asked);
}

export async function assetLink(key) {
  const { name, label } = await token(key);
  return link("asset", name ?? key, foreign(label));
}

// With `plain`, the asset goes unnamed.
export async function amount(key, units, { signed, plain } = {}) {
  const { decimals } = await token(key);
  const digits = (signed && /^[1-9]/.test(units) ? "+" : "") + decimal(units, decimals ?? 0);
  const unit = [decimals === null ? ` smallest units${plain ? "" : " of"}` : "", ...(plain ? [] : [" ", await assetLink(key)])];
  return html("span", {}, html("span", { class: digits.length > LONG_AMOUNT ? "" : "amount" }, digits), html("span", { class: "unit" }, ...unit));
}
