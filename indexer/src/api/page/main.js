// Keeps the verdict fresh, and shows the view that the address names.

import { accountView } from "./account.js";
import { assetView, symbolView } from "./asset.js";
import { setVerdict } from "./basis.js";
import { NeedsToken, byId, get, html } from "./common.js";
import { showExchanges } from "./exchanges.js";
import { ledgerView } from "./ledger.js";
import { showMarkets } from "./markets.js";
import { empty, title } from "./parts.js";
import { addressOf } from "./search.js";
import { showStanding } from "./standing.js";
import { transactionView } from "./transaction.js";

// About as often as a ledger closes.
const REFRESH_MILLIS = 5_000;

// `#/NAME/KEY` shows the sections that a view gives for that key.
const VIEWS = new Map([
  ["tx", transactionView],
  ["ledger", ledgerView],
  ["account", accountView],
  ["asset", assetView],
  ["symbol", symbolView],
]);

let timer;
// Counts navigations, so that a slow answer does not replace a later one.
let turn = 0;

async function refresh() {
  clearTimeout(timer);
  try {
    const [status, sources] = await Promise.all([get("coverage"), get("sources")]);
    setVerdict(status);
    showStanding(status, sources.data);
    document.querySelector("main").hidden = byId("search").hidden = false;
    if (!byId("home").hidden) await showMarkets(await showExchanges(status.exchanges));
    byId("updated").textContent = `Verdict as of ${status.at.slice(11, 19)} UTC`;
    byId("trouble").hidden = true;
  } catch (error) {
    if (error instanceof NeedsToken) return askForToken();
    setVerdict({});
    byId("trouble").textContent = `This page is out of date: ${error.message}`;
    byId("trouble").hidden = false;
  }
  clearTimeout(timer);
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MILLIS);
}

// Without `sections`, it shows the overview.
async function show(sections) {
  const own = ++turn;
  document.body.ariaBusy = "true";
  byId("home").hidden = Boolean(sections);
  byId("lookup").hidden = !sections;
  byId("view").replaceChildren(empty("Looking it up…"));
  await refresh();
  const failed = (error) => [title("No answer"), html("p", { class: "card", role: "alert" }, error.message)];
  const nodes = sections && byId("sign-in").hidden ? await sections().catch(failed) : [];
  if (own !== turn) return;
  byId("view").replaceChildren(...nodes.filter(Boolean));
  document.title = [byId("view").querySelector("h1")?.textContent, "ledgerproof"].filter(Boolean).join(" · ");
  if (sections) byId("view").focus({ preventScroll: true });
  scrollTo(0, 0);
  document.body.ariaBusy = "false";
}

async function viewOf(address) {
  const [, name, key] = address.match(/^#\/([a-z]+)\/([\w:]+)$/) ?? [];
  if (!VIEWS.has(name)) throw new Error("This link names nothing that can be looked up.");
  return VIEWS.get(name)(key);
}

function navigate() {
  // A link can carry the token after `#`, which a browser never sends to a server.
  if (location.hash.startsWith("#token=")) {
    const fragment = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
    signIn(fragment.get("token"));
    history.replaceState(null, "", location.pathname);
  }
  show(location.hash ? () => viewOf(location.hash) : null);
}

function signIn(token) {
  sessionStorage.setItem("token", token);
  byId("sign-in").reset();
  byId("sign-in").hidden = true;
}

function askForToken() {
  if (!byId("sign-in").hidden) return;
  byId("sign-in-note").textContent = sessionStorage.getItem("token")
    ? "That token was refused."
    : "It is kept until you close this tab.";
  sessionStorage.removeItem("token");
  document.querySelector("main").hidden = byId("search").hidden = byId("trouble").hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(byId("token").value.trim());
  navigate();
});
byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  const query = byId("query").value;
  const own = turn + 1;
  show(async () => {
    const address = await addressOf(query);
    if (own !== turn) return [];
    if (address !== location.hash) history.pushState(null, "", address);
    byId("search").reset();
    return viewOf(address);
  });
});
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
navigate();
