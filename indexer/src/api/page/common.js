// What every part of the page uses. Text reaches the document only as text nodes.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const row = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));

export class NeedsToken extends Error {}

export async function request(path, params = {}) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`v1/${path}?${new URLSearchParams(params)}`, { headers });
  if (response.status === 401) throw new NeedsToken("The server needs a token.");
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `The server answered ${response.status}.`);
}

export const get = async (path, params) => (await request(path, params)).json();

export const number = (value) => value.toLocaleString("en");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function duration(seconds) {
  const units = [["year", 31_557_600], ["day", 86_400], ["hour", 3_600], ["minute", 60]];
  const [unit, length] = units.find(([, length]) => seconds >= 2 * length) ?? ["second", 1];
  return counted(Math.floor(Math.max(seconds, 0) / length), unit);
}

export const short = (key) => `${key.slice(0, 5)}…${key.slice(-4)}`;

export const words = (name) => name.replaceAll("_", " ");

export const utc = (time) => `${time.slice(0, 10)} ${time.slice(11, 19)} UTC`;

// Moves the point in the digits themselves, so that no amount passes through a float.
export function decimal(units, places) {
  const digits = units.replace("-", "").padStart(places + 1, "0");
  const point = digits.length - places;
  const fraction = digits.slice(point).replace(/0+$/, "");
  const sign = units.startsWith("-") ? "-" : "";
  return sign + number(BigInt(digits.slice(0, point))) + (fraction && `.${fraction}`);
}
