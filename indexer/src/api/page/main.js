import { NeedsToken, byId, get } from "./common.js";
import { showExchanges } from "./exchanges.js";
import { offer, showMarket, showTrades } from "./markets.js";
import { showStanding } from "./standing.js";

// About as often as a ledger closes.
const REFRESH_MILLIS = 5_000;

let timer;

async function attempt(work) {
  try {
    await work();
    byId("trouble").hidden = true;
  } catch (error) {
    if (error instanceof NeedsToken) return askForToken();
    byId("trouble").textContent = `This page is out of date: ${error.message}`;
    byId("trouble").hidden = false;
  }
}

async function refresh() {
  clearTimeout(timer);
  await attempt(async () => {
    const [status, sources] = await Promise.all([get("coverage"), get("sources")]);
    showStanding(status, sources.data);
    byId("sign-in").hidden = true;
    document.querySelector("main").hidden = false;
    await showTrades();
    offer(await showExchanges(status.exchanges));
    await showMarket();
    byId("updated").textContent = `Updated ${status.at.slice(11, 19)} UTC`;
  });
  clearTimeout(timer);
  if (byId("sign-in").hidden && !document.hidden) timer = setTimeout(refresh, REFRESH_MILLIS);
}

function askForToken() {
  byId("sign-in-note").textContent = sessionStorage.getItem("token")
    ? "That token was refused."
    : "It is kept until you close this tab.";
  sessionStorage.removeItem("token");
  document.querySelector("main").hidden = byId("trouble").hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

// A link can carry the token after `#`, which a browser never sends to a server.
if (location.hash.startsWith("#token=")) {
  const fragment = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  sessionStorage.setItem("token", fragment.get("token"));
  history.replaceState(null, "", location.pathname);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  byId("sign-in").reset();
  byId("sign-in").hidden = true;
  refresh();
});
for (const id of ["market", "period"]) byId(id).addEventListener("change", () => attempt(showMarket));
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
