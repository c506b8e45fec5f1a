// Tells from its shape what was typed. Nothing of another shape is sent to the server.

import { token } from "./assets.js";

const isKnownToken = ({ decimals, symbol }) => decimals !== null || symbol !== null;

export async function addressOf(query) {
  const text = query.trim();
  if (/^(0x)?[0-9a-f]{64}$/i.test(text)) return `#/tx/${text.slice(-64).toLowerCase()}`;
  if (/^\d[\d,]*$/.test(text)) return `#/ledger/${text.replaceAll(",", "")}`;
  if (/^(xlm|native)$/i.test(text)) return "#/asset/native";
  if (/^[A-Za-z0-9]{1,12}[:-]G[A-Z2-7]{55}$/.test(text)) return `#/asset/${text.replace("-", ":")}`;
  if (/^C[A-Z2-7]{55}$/.test(text)) return `#/${isKnownToken(await token(text)) ? "asset" : "account"}/${text}`;
  if (/^[GMLB][A-Z2-7]{55,68}$/.test(text)) return `#/account/${text}`;
  if (/^S[A-Z2-7]{55}$/.test(text)) throw new Error("That is a secret key. It was not sent anywhere. Look up its address, which starts with G.");
  if (/^\w{1,12}$/.test(text)) return `#/symbol/${text}`;
  throw new Error("Give a transaction's hash, a ledger's number, an address (G…, M…, C…, L… or B…), or an asset as XLM, its code or CODE:ISSUER.");
}
