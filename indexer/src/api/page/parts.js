// The pieces that views are made of.

import { html, short } from "./common.js";

const present = (nodes) => nodes.filter((it) => it || it === 0);

export const empty = (text) => html("p", { class: "empty" }, text);

export const link = (view, key, text = short(key)) => html("a", { href: `#/${view}/${key}`, title: key }, text);

// Text that a stranger chose. It cannot turn the words around it.
export const foreign = (text) => html("bdi", {}, text);

export const joined = (...nodes) => html("span", {}, ...present(nodes).flatMap((it, index) => (index ? [" · ", it] : [it])));

export const title = (name, key, note) =>
  html("section", {}, ...present([html("h1", {}, name), key && html("code", { class: "key" }, key), note && html("p", { class: "quiet" }, note)]));

export const card = (name, ...children) => html("section", { class: "card" }, ...present([name && html("h2", {}, name), ...children]));

// A part of a view that can fail alone.
export const attempted = (name, children) =>
  children.then((nodes) => nodes && card(name, ...nodes), (error) => card(name, html("p", { class: "dot warn" }, error.message)));

// Each is a name, a value and a note.
export function figures(all) {
  const figure = ([name, value, note]) => html("div", {}, html("dt", {}, name), html("dd", {}, value ?? "–", html("small", {}, note ?? "")));
  return html("dl", { class: "figures" }, ...all.map(figure));
}

// Two cells of two lines each, which fit a phone.
export function item(what, detail, value, note) {
  const cell = (main, small) => html("div", {}, html("div", {}, main ?? ""), html("small", {}, small ?? ""));
  return html("li", {}, cell(what, detail), cell(value, note));
}

export const list = (items, none) => (items.length ? html("ul", { class: "items" }, ...items) : empty(none));

// A button that is off while its work runs, and shows that work's error beside it.
export function action(label, work) {
  const button = html("button", { type: "button" }, label);
  const trouble = html("span", { class: "warn toned", role: "alert" });
  button.addEventListener("click", async () => {
    button.disabled = true;
    trouble.textContent = await work().then(() => "", (error) => error.message);
    button.disabled = false;
  });
  return html("p", { class: "action" }, button, trouble);
}
