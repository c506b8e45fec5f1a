// An asset: its price, its chart, its markets and its holders.

import { amount, assetLink, learnNames, learnTokens, token } from "./assets.js";
import { basis } from "./basis.js";
import { CandleCard, chainMarket } from "./candles.js";
import { shortPrice } from "./chart.js";
import { counted, get, html, number, utc, words } from "./common.js";
import { attempted, card, figures, foreign, item, joined, link, list, title } from "./parts.js";

const SHOWN_MARKETS = 8;
const SHOWN_HOLDERS = 10;
const SEARCHED_MARKETS = 100;

const DECIMALS_FROM = {
  classic: "as every classic asset",
  setting: "by this server's settings",
  instance: "by its own storage",
  state: "by its own storage at a checkpoint",
  shipped: "by the list that ships with ledgerproof",
};

// Cuts the digits, so that no amount passes through a float.
function dollars(value) {
  const whole = BigInt(value.split(".")[0]);
  return whole ? `$${number(whole)}` : "under $1";
}

const percent = (fraction) => Number(fraction).toLocaleString("en", { style: "percent", maximumFractionDigits: 2, signDisplay: "exceptZero" });

const until = ({ at, stale }) => `${utc(at)}${stale ? ", which is not now: the stored ledgers end there" : ""}`;

function legText({ pair, venues }) {
  const venue = (it) => `${counted(it.trades, "trade")} on ${it.venue}`;
  return `${pair}: ${venues.map(venue).join(", ") || "no trade counts"}.`;
}

async function oracleNote({ source, quote, published_at }) {
  const unit = /^C[A-Z2-7]{55}$/.test(quote) ? await assetLink(quote) : foreign(quote);
  return html("span", {}, "in ", unit, `, by ${source} at ${utc(published_at)}`);
}

async function price({ asset, name, decimals, decimals_from }) {
  const answer = await get("price", { asset: name ?? asset });
  const { pair, price, indicative, explanation, legs, unprovable, oracles, coverage } = answer;
  const figure = price ?? indicative;
  const kind = price ? ["good", "Firm"] : indicative ? ["warn", "Indicative"] : ["absent", "None"];
  const [oracle] = oracles;
  const unhashed = unprovable.length ? `No ledger's hash covers: ${unprovable.map(words).join(", ")}.` : "";
  return [
    figures([
      ["Price", figure && html("span", { title: figure }, shortPrice(figure)), foreign(pair)],
      ["Standing", html("span", { class: `dot ${kind[0]}` }, kind[1]), explanation ?? "enough people traded enough at it"],
      ["Oracle", oracle && html("span", { title: oracle.price }, shortPrice(oracle.price)), oracle ? await oracleNote(oracle) : "none in 24 hours"],
      ["Decimals", decimals ?? "unknown", DECIMALS_FROM[decimals_from]],
    ]),
    basis(foreign(`As of ${until(answer)}. ${legs.map(legText).join(" ")} ${unhashed}`), coverage),
  ];
}

async function marketItem({ base, quote, last_price, change, trades, usd_volume, venues }) {
  const pair = html("span", {}, await assetLink(base), " / ", await assetLink(quote));
  const activity = joined(counted(trades, "trade"), venues.map((it) => it.source).join(", "));
  const last = joined(last_price ? `last ${shortPrice(last_price)}` : "no price", change && percent(change));
  return item(pair, activity, usd_volume === null ? "no dollar value" : dollars(usd_volume), last);
}

function marketsBasis(page) {
  const valuing = page.xlm_usd?.firm === false ? " XLM is valued at an indicative price." : "";
  return basis(`The 24 hours until ${until(page)}, by dollar volume. Anyone can set a last price, or trade with themselves.${valuing}`, page.coverage);
}

async function markets(page) {
  return [list(await Promise.all(page.data.map(marketItem)), "It has no stored trade in those 24 hours."), marketsBasis(page)];
}

async function chart(own, page) {
  const candles = new CandleCard("Chart", "It has no market to chart.");
  const others = page.data.map(({ base, quote }) => token(base === own.asset ? quote : base));
  candles.offer((await Promise.all(others)).map((other) => chainMarket(own, other)));
  await candles.load();
  return candles.node;
}

async function holders({ asset, name }) {
  const { data, starting_ledger, coverage } = await get(`assets/${name ?? asset}/holders`, { limit: SHOWN_HOLDERS });
  const holderItem = async (it) =>
    item(link("account", it.holder), words(it.entry), it.balance === null ? `unknown: ${words(it.reason)}` : await amount(asset, it.balance),
      link("ledger", it.ledger, `as of ledger ${it.ledger}`));
  const isWatched = !coverage.gaps.some(({ reason }) => reason === "not_watched");
  const none = isWatched ? "No balance is stored." : html("span", {}, "Its balances are not stored. ", html("code", {}, `ledgerproof ingest BUCKET --watch ${name ?? asset}`));
  const extent = starting_ledger ? `By the state at ledger ${starting_ledger}, and` : "Only those whose balance changed in the stored ledgers, so larger ones may be missing. By";
  return [list(await Promise.all(data.map(holderItem)), none), basis(`${extent} entry changes, which no ledger's hash covers.`, coverage)];
}

export async function assetView(key) {
  const own = await token(key);
  learnNames([[own.asset, own.name]]);
  const page = get("markets", { asset: own.asset, limit: SHOWN_MARKETS }).then((page) => (learnTokens(page.tokens), page));
  const issuer = own.name?.split(":")[1];
  const note = joined(
    issuer && html("span", {}, "Issued by ", link("account", issuer)),
    !own.name && own.token_name && html("span", {}, "It calls itself ", foreign(own.token_name), ", as any token can"),
    link("account", own.asset, "Its contract"));
  const [priced, charted, traded, held] = await Promise.all([
    attempted(null, price(own)),
    page.then((page) => chart(own, page)).catch((error) => card("Chart", html("p", { class: "dot warn" }, error.message))),
    attempted("Markets", page.then(markets)),
    attempted("Largest holders", holders(own)),
  ]);
  return [title(foreign(own.label), own.name ?? own.asset, note), priced, charted, html("div", { class: "pair" }, traded, held)];
}

// A code names no asset, so this offers those that use it in the busiest markets.
export async function symbolView(code) {
  const page = await get("markets", { limit: SEARCHED_MARKETS });
  learnTokens(page.tokens);
  const firstMarket = ({ asset }) => page.data.findIndex(({ base, quote }) => [base, quote].includes(asset));
  const found = page.tokens.filter(({ symbol }) => symbol?.toUpperCase() === code.toUpperCase());
  const choice = async (it) => item(await assetLink(it.asset), it.name ?? it.asset);
  const choices = await Promise.all(found.toSorted((a, b) => firstMarket(a) - firstMarket(b)).map(choice));
  return [
    title(`Assets called ${code}`, null, "Anyone can issue an asset under any code. Check the issuer, or look up CODE:ISSUER."),
    card(null, list(choices, "None was found."), basis(`Among the ${SEARCHED_MARKETS} busiest markets of the 24 hours until ${until(page)}.`)),
  ];
}
