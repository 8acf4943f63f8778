import * as label from "./label.js";
import * as now from "./now.js";
import { byId, complain } from "./parts.js";
import * as retrain from "./retrain.js";

const screens = { now, label, retrain };
const current = () => (Object.hasOwn(screens, location.hash.slice(1)) ? location.hash.slice(1) : "now");

function open() {
  for (const name of Object.keys(screens)) byId(name).hidden = name !== current();
  for (const tab of document.querySelectorAll("nav a")) tab.toggleAttribute("aria-current", tab.hash === `#${current()}`);
  complain(null);
  screens[current()].open().catch(complain).then(() => scrollTo(0, 0));
}

async function poll() {
  if (!document.hidden) await screens[current()].refresh().catch(complain);
  setTimeout(poll, 1500);
}

addEventListener("hashchange", open);
addEventListener("keydown", (event) => current() === "label" && label.onKey(event));
open();
setTimeout(poll, 1500);
