import { bar, byId, call, complain, counted, el, empty, fill, number, said } from "./parts.js";

let state = { item: null };
let offered = [];
let turn = Promise.resolve();
let isBusy = false;
let isFresh = true;
const undoing = JSON.parse(sessionStorage.undoing ?? "[]");

// One step at a time. A label typed before the next item is on screen is dropped, and never lands on it.
function step(work) {
  isBusy = true;
  turn = turn.then(work).then((next) => { complain(null); show(next); }, complain).then(() => { isBusy = false; });
  return turn;
}

export const open = () => step(() => call("next"));
export const refresh = async () => !state.item && !isBusy && step(() => call(state.has_older ? "next" : "look"));

async function save(id, answer) {
  isFresh = false;
  localStorage.by = byId("by").value;
  const next = await call("label", { id, answer, by: localStorage.by || null });
  byId("saved").textContent = answer === undefined ? "Label taken away." : `Saved: ${answer ?? "none fits"}.`;
  return next;
}

function give(answer) {
  const { item } = state;
  if (!item || isBusy) return;
  step(async () => {
    const next = await save(item.id, answer);
    undoing.push({ id: item.id, answer: item.answer });
    sessionStorage.undoing = JSON.stringify(undoing.slice(-100));
    return next;
  });
}

const skip = () => state.item && !isBusy && step(() => call("skip", { id: state.item.id }));
const undo = () => step(async () => {
  // A page that has just opened, as after a restart, can undo the latest label, and no earlier one.
  const last = undoing.at(-1) ?? { id: isFresh && state.latest[0]?.id };
  if (!last.id) return state;
  await save(last.id, last.answer);
  undoing.pop();
  sessionStorage.undoing = JSON.stringify(undoing);
  return call("open", { id: last.id });
});

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.target.matches("input")) return event.key === "Escape" && event.target.blur();
  const option = offered[event.key - 1];
  const keys = { 0: () => give(null), s: skip, u: undo, n: () => byId("search")?.focus() };
  const act = option ? () => give(option.id) : keys[event.key.toLowerCase()];
  if (act) {
    event.preventDefault();
    act();
  }
}

const action = (key, text, onclick) => el("button", { type: "button", onclick }, key && el("kbd", {}, key), text);

function show(next) {
  state = next;
  const { item, latest, labelled } = state;
  offered = [];
  fill(byId("item"), item ? itemView(item) : nothingWaits());
  if (item) offer("");
  fill(byId("latest"),
    el("p", { class: "quiet" }, labelled ? `${counted(labelled, "decision")}. Pick one to change it.` : "Labels appear here once they are safe on the disk."),
    latest.map((view) => el("button", { class: "row", title: `${view.by}, ${view.labelled}`, onclick: () => step(() => call("open", { id: view.id })) },
      said(view), el("b", {}, `${view.answer ?? "none fits"}${view.count > 1 ? ` ×${view.count}` : ""}`))));
}

const nothingWaits = () =>
  empty("Nothing waits for a label", state.labelled ? "Go on to Retrain. New decisions will appear here." : "Let the machine ask for a while. Its decisions will appear here.",
    state.has_older && action("", "Look further back", () => step(() => call("look", { further_back: true }))),
    state.labelled > 0 && action("U", "Undo", undo));

function itemView(item) {
  const group = item.count > 1 ? ` · ${item.count} ${item.is_stretch ? "in this stretch" : "like this"}` : "";
  const isLabelled = "answer" in item;
  const type = item.picture?.startsWith("/9j/") ? "jpeg" : "png";
  return [
    el("h2", {}, isLabelled ? `Labelled ${item.answer ?? "none fits"}` : `${counted(state.waiting, "item")} to label`),
    el("p", { class: "quiet", "data-id": item.id }, `${new Date(item.time).toLocaleString()} · ${item.id}${group} · `,
      el("span", { class: item.reason ? "warn" : "" }, item.reason ? `abstained, ${item.reason}` : `chose ${item.choice}`)),
    item.instructions && el("p", {}, item.instructions),
    item.picture && el("img", { alt: "The picture that the machine sent", src: `data:image/${type};base64,${item.picture}` }),
    item.map && [el("img", { alt: "Where it differs from good parts", src: `data:image/png;base64,${item.map}` }),
      el("p", { class: "quiet" }, "Red is where the installed model finds it unlike the good parts.")],
    item.plots.length
      ? [el("div", { class: "plots" }, item.plots.map(plot)), el("p", { class: "quiet" }, "Green is the trained range. Blue is what you are labelling."),
        el("details", { class: "quiet" }, el("summary", {}, "All readings"), item.text), el("p")]
      : item.text && el("div", { class: "situation" }, item.text),
    el("div", { id: "options", class: "options" }),
    el("input", { id: "search", "aria-label": "Find an option, or name a new one", placeholder: "N: find an option, or name a new one", autocomplete: "off",
      oninput: (event) => offer(event.target.value.trim()),
      onkeydown: (event) => {
        if (event.key === "Enter" && event.target.value.trim()) give(offered.at(event.shiftKey ? -1 : 0).id);
      } }),
    el("div", { class: "actions" },
      action("0", "None fits", () => give(null)), action("S", "Skip", skip), action("U", "Undo", undo),
      isLabelled ? action("", "Take the label away", () => give(undefined)) : action("", "Look for newer", () => step(() => call("look")))),
  ];
}

function offer(wanted) {
  const lower = (option) => option.text.toLowerCase();
  const sought = wanted.toLowerCase();
  const matches = state.item.options.filter((option) => `${lower(option)} ${option.id.toLowerCase()}`.includes(sought));
  matches.sort((a, b) => (lower(b) === sought) - (lower(a) === sought));
  const isNew = wanted && !matches.some((option) => lower(option) === sought);
  offered = [...matches.slice(0, isNew ? 8 : 9), ...(isNew ? [{ id: wanted, text: `New option: ${wanted}` }] : [])];
  const key = (at) => (!wanted ? String(at + 1) : at === 0 ? "Enter" : isNew && at === offered.length - 1 && "Shift Enter");
  fill(byId("options"), offered.map((option, at) => action(key(at), bar(option.text, option.probability), () => give(option.id))));
}

function plot({ name, now, range, values, marked }) {
  const known = [now, ...values.filter((value) => value !== null), ...(range ?? [])];
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const y = (value) => 92 - (84 * (value - low)) / (high - low || 1);
  const line = values.map((value, at) => (value === null ? "" : `${values[at - 1] == null ? "M" : "L"}${at + 0.5} ${y(value)}h0`));
  const isOut = range && (now < range[0] || now > range[1]);
  return el("figure", {},
    el("figcaption", {}, name, el("b", { class: isOut ? "bad" : "" }, number(now))),
    el("svg", { viewBox: `0 0 ${values.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": name },
      range && el("rect", { class: "range", width: values.length, y: y(range[1]), height: y(range[0]) - y(range[1]) }),
      el("rect", { class: "marked", x: marked.indexOf(true), width: marked.lastIndexOf(true) - marked.indexOf(true) + 1, height: 100 }),
      el("path", { d: line.join("") })),
    range && el("span", { class: "quiet" }, `trained on ${number(range[0])} to ${number(range[1])}`));
}

byId("by").value = localStorage.by ?? "";
byId("open").onsubmit = (event) => {
  event.preventDefault();
  document.activeElement.blur();
  step(() => call("open", { id: new FormData(event.target).get("id").trim() }));
};
