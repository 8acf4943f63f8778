import { byId, call, counted, el, empty, fill, percent, said, table } from "./parts.js";

let outcome = null;
let isBusy = false;
let shown = "";

export const refresh = async () => isBusy || show(await call("rollout"));
export const open = refresh;

const button = (text, action, fields = {}, attributes = {}) =>
  el("button", { ...attributes, onclick: async () => {
    isBusy = true;
    byId("retrain").querySelectorAll("button").forEach((each) => { each.disabled = true; });
    outcome = await call(action, fields).then(({ switched }) => switched && { ...switched, action }, (error) => ({ error, action }));
    isBusy = false;
    shown = "";
    await refresh();
  } }, text);

function show(state) {
  if (shown === JSON.stringify(state)) return; // else a button could change under a finger
  shown = JSON.stringify(state);
  const { model, labels, is_training: isTraining, notes, failure, comparison, shadow } = state;
  const stage = notes.findLast((note) => note.startsWith("step "));
  const isNew = state.candidate && state.candidate !== model;
  fill(byId("retrain"),
    el("div", { class: "card" },
      el("h2", {}, model ? `In place: model ${model}` : "In place: the default model"),
      el("p", {}, labels ? `Retraining takes the model's earlier data, the journal's answers and your ${counted(labels, "label")}.` : "There are no labels yet. Give some under Label, and come back."),
      el("div", { class: "actions" },
        button("Retrain", "retrain", {}, { class: isNew ? "" : "primary", disabled: isTraining }),
        isNew && button("Install the new model", "install", {}, { class: "primary" }),
        isNew && button(shadow ? "Stop the shadow" : "Run it in shadow", "shadow", { on: !shadow }),
        state.can_roll_back && button("Roll back", "roll_back")),
      isTraining && [el("p", {}, stage ?? "starting"), el("progress", { max: 3, value: (stage?.split(" ")[1] ?? 0.5) - 0.5 }), el("p", { class: "quiet clip" }, notes.at(-1))],
      failure && el("p", { class: "alarm" }, el("b", { class: "bad" }, "Training failed: "), failure.message),
      outcome && outcomeView()),
    shadow && shadowCard(shadow),
    comparison ? comparisonCards(comparison) : !isTraining && el("div", { class: "card" }, empty("No new model yet", "Retrain, and it is compared here with the one in place. Nothing changes until you install it.")));
}

function outcomeView() {
  const { error, model, links, action } = outcome;
  if (!error) return el("p", { class: "good", role: "status" }, `${action === "install" ? "Installed" : "Rolled back to"} model ${model}. ${links.length ? `It now serves ${links.join(", ")}.` : "No running service uses it yet."}`);
  return el("div", { class: "alarm", role: "alert" }, el("p", {}, el("b", { class: "bad" }, "Refused: "), error.message),
    action === "install" && ["worse_model", "menu_mismatch"].includes(error.code) && button("Install it all the same", "install", { force: true }));
}

const name = (answer, otherwise = "abstains") => answer ?? el("i", { class: "quiet" }, otherwise);

function comparisonCards({ old, new: next, held_out: held, replayed, changed, kinds, examples, warnings }) {
  const measures = { accuracy: "Accuracy", coverage: "Answered", precision: "Right when answering" };
  const tone = (key) => (next[key] > old[key] ? "good" : next[key] < old[key] ? "bad" : "");
  const confusions = [["old", old], ["new", next]].flatMap(([which, marks]) => marks.confusions.map(([label, choice, count]) => [which, name(label, "none fits"), choice, count]));
  return [
    el("div", { class: "tiles" },
      el("div", { class: "card" },
        el("h2", {}, `On ${counted(held, "label")} that neither was fitted on`),
        held ? table(["", `Old ${old.model}`, `New ${next.model}`], Object.entries(measures).map(([key, title]) => [title, percent(old[key]), el("b", { class: tone(key) }, percent(next[key]))]))
          : el("p", {}, "There are too few new labels to hold any out. Label eight items or more."),
        warnings.map((warning) => el("p", { class: "warn" }, warning))),
      held > 0 && el("div", { class: "card" }, el("h2", {}, "Confusions"),
        confusions.length ? table(["Model", "Right", "Chosen", "Times"], confusions) : el("p", {}, "Neither made a wrong choice."))),
    el("div", { class: "card" },
      el("h2", {}, `${changed} of the last ${counted(replayed, "unlabelled decision")} change`),
      changed > 0 && table(["Old", "New", "Times", "Such as"], kinds.map(([before, after, count], at) => [name(before), name(after), count, said(examples[at])]))),
  ];
}

const shadowCard = ({ seen = 0, differ = 0, missed = 0, changes, error }) =>
  el("div", { class: "card" },
    el("h2", {}, "In shadow"),
    el("p", {}, error?.message ?? `It differs on ${differ} of ${counted(seen, "live decision")}.${missed ? ` It could not keep up with ${missed} more.` : ""}`),
    changes.length > 0 && table(["Served", "New", "Situation"], changes.map((view) => [name(view.before), name(view.after), said(view)])));
