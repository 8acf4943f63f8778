import { bar, byId, call, counted, el, empty, figure, fill, number, percent, said, table } from "./parts.js";

export async function refresh() {
  const { status, decisions, journal, labelled_choices: [right, choices] } = await call("now");
  const stopped = empty("The service is not running here", "Start it, or name its socket with --socket. You can label meanwhile.");
  const faults = status ? [status.fault, status.journal?.failure] : [];
  fill(byId("links"),
    status ? status.links.map(linkCard) : el("div", { class: "card" }, stopped),
    faults.map((fault) => fault && el("div", { class: "card bad" }, fault)),
    choices > 0 && el("div", { class: "card" },
      el("h2", {}, "Your labels"),
      el("div", { class: "figures" }, figure(percent(right / choices), `right, of ${counted(choices, "labelled choice")}`)),
      el("p", { class: "quiet" }, "The queue shows the hardest cases first, so this errs low.")));
  fill(byId("decisions"), decisions.length ? decisions.map(decisionRow) : empty("No decisions yet", `Have the machine ask. Its requests appear here from ${journal}.`));
}
export const open = refresh;

function linkCard({ name, kind, model, failure, traffic, drift }) {
  const reasons = Object.entries(traffic.abstentions).sort((a, b) => b[1] - a[1]);
  const errors = Object.entries(traffic.errors).map(([code, count]) => `${count} ${code}`);
  const alarms = {
    readings: drift.readings.map((each) => `${each.reading} has moved to ${number(each.level)}. Training had ${number(each.low)} to ${number(each.high)}.`),
    topics: [`${percent(drift.strange)} of recent requests are unlike training${drift.topics.length ? `, often with: ${drift.topics.join(", ")}` : ""}.`],
    precision: ["Its choices are wrong more often than it was trained for."],
  };
  const ms = (value) => (value == null ? "–" : `${value.toFixed(1)} ms`);
  return el("div", { class: "card" },
    el("h2", {}, `${kind} · `, el("span", { class: failure ? "bad" : "good" }, failure ? "down" : "up")),
    el("p", { class: "quiet" }, `${name}, model ${model}`),
    failure && el("p", { class: "alarm" }, failure),
    el("div", { class: "figures" },
      figure(traffic.decisions.toLocaleString(), "decisions"),
      figure(ms(traffic.latency_ms.p50), "median"),
      figure(ms(traffic.latency_ms.p99), "p99"),
      figure(percent(drift.precision), `right, of ${drift.told} told`)),
    drift.alarms.map((alarm) => alarms[alarm].map((text) => el("p", { class: "alarm" }, el("b", { class: "bad" }, "Drift: "), text))),
    reasons.map(([reason, count]) => bar(`${count.toLocaleString()} abstained, ${reason}`, count / traffic.decisions)),
    errors.length > 0 && el("p", { class: "warn" }, `Errors: ${errors.join(", ")}`));
}

const decisionRow = (view) =>
  el("div", { class: "row", title: view.id },
    el("span", { class: "quiet" }, new Date(view.time).toLocaleTimeString([], { hourCycle: "h23" })),
    said(view),
    el("span", {}, view.reason && el("span", { class: "warn" }, view.reason), view.likeliest.slice(0, view.reason ? 2 : 1).map((pair) => bar(...pair))));

byId("try").onsubmit = async (event) => {
  event.preventDefault();
  const form = Object.fromEntries(new FormData(event.target));
  const options = form.options.split("\n").map((line) => line.trim()).filter(Boolean);
  try {
    const situation = form.situation.trim().startsWith("{") ? JSON.parse(form.situation) : form.situation;
    const request = { situation, options: options.length ? options : null, instructions: form.instructions || null, type: form.type || null };
    const { choice, reason, probabilities, explanation, bad_facts: bad = [] } = await call("ask", { request });
    const influences = explanation.influences.sort((a, b) => Math.abs(b.effect) - Math.abs(a.effect)).slice(0, 6);
    fill(byId("tried"),
      el("p", { class: reason ? "warn" : "good" }, el("b", {}, reason ? `Abstains: ${reason} ${bad.join(", ")}` : `Chooses ${choice}`)),
      Object.entries(probabilities).sort((a, b) => b[1] - a[1]).slice(0, 5).map((pair) => bar(...pair)),
      (explanation.comparisons ?? []).map((step) => el("p", {}, step)),
      explanation.repeated && el("p", {}, "Training met this very situation."),
      influences.length > 0 && table(["What spoke for the best option", "Log-odds"], influences.map((each) => [each.part, each.effect.toFixed(1)])));
  } catch (error) {
    fill(byId("tried"), el("p", { class: "bad" }, error.message));
  }
};
