// Desktop notifications for when an agent asks, needs approval, stops or finishes.

import { $ } from "./dom.js";
import { flash } from "./notices.js";
import { agentName, sentence } from "./records.js";

const OFF = "voice-context-notifications-off";
const BLOCKED = "Notifications are blocked. Allow them for this page, at the left of the address bar.";

let known = null;

const isOn = () => window.Notification?.permission === "granted" && !localStorage.getItem(OFF);

/** Several at once become one. What was so when the page opened is no news. */
export function notifyOf(agents) {
  const news = agents.filter((agent) => agent.news && known?.has(agent.news) === false);
  known = new Set(agents.map((agent) => agent.news));
  if (!news.length || !isOn()) return;
  const headline = (agent) => `${agentName(agent)}: ${agent.state}`;
  const [first] = news;
  const [title, body] = news.length > 1
    ? [`News from ${news.length} agents`, news.map(headline).join("\n")]
    : [headline(first), [first.question, first.reason].filter(Boolean).map(sentence).join("\n") || (first.request ?? "")];
  // With one tag, several tabs raise it once.
  new Notification(title, { body, tag: first.news, icon: "/page/icon.svg" }).onclick = () => focus();
}

function draw() {
  $("notify").hidden = !(window.Notification && isSecureContext);
  $("notify").ariaPressed = isOn();
  $("notify").title = isOn() ? "Desktop notifications are on" : "Notify me when an agent needs me or finishes";
}

$("notify").addEventListener("click", async () => {
  if (isOn()) localStorage.setItem(OFF, "yes");
  else if ((await Notification.requestPermission()) === "granted") localStorage.removeItem(OFF);
  else flash(BLOCKED);
  draw();
});
draw();
