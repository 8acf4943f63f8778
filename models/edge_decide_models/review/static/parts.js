// What the three screens are built from. Text only ever goes in as text nodes.

export const byId = (id) => document.getElementById(id);

export function el(name, attributes = {}, ...children) {
  const isDrawing = ["svg", "rect", "path"].includes(name);
  const node = isDrawing ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node[key] = value;
    else if (value !== false) node.setAttribute(key, value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(2).filter((child) => child || child === 0));
  return node;
}

export async function call(action, fields = {}) {
  const gone = "The review has stopped or restarted, so that was not saved. Open the address that it printed.";
  const reply = await fetch(`api/${action}`, { method: "POST", body: JSON.stringify(fields) })
    .then((response) => response.json())
    .catch(() => ({ error: { message: gone } }));
  if (reply.error) throw Object.assign(new Error(reply.error.message), reply.error);
  return reply;
}

export function complain(error) {
  byId("trouble").hidden = !error;
  byId("trouble").textContent = error?.message ?? "";
}

export const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(share > 0.99 && share < 1 ? 1 : 0)}%`);
export const number = (value) => Number(value.toPrecision(4)).toLocaleString();
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
export const said = (view) => el("span", { class: "clip" }, view.text || "a picture");
export const empty = (title, advice, ...more) => el("div", { class: "empty" }, el("b", {}, title), el("p", {}, advice), more);
export const figure = (value, name) => el("span", { class: "quiet" }, el("b", {}, value), name);

export function bar(name, share) {
  const node = el("span", { class: "bar" }, el("span", {}, name), el("span", {}, share == null ? "" : percent(share)));
  node.style.setProperty("--share", `${100 * (share ?? 0)}%`);
  return node;
}

export const table = (titles, rows) =>
  el("table", {},
    el("tr", {}, titles.map((title) => el("th", {}, title))),
    rows.map((cells) => el("tr", {}, cells.map((cell) => el("td", {}, cell)))));
