// The bar at the foot of the page, from which a person calls the model. Only `talk` offers it.

import { Call } from "./call.js";
import { $, setText } from "./dom.js";
import { startsCall, token } from "./token.js";
import { STOPPED } from "./trouble.js";

const TICK_MS = 100;
const STATES = {
  over: "Not in a call",
  asking: "Allow the microphone",
  connecting: "Connecting…",
  reconnecting: "Reconnecting…",
  listening: "Listening",
  muted: "Muted",
  hearing: "Hearing you",
  thinking: "Thinking…",
  speaking: "Speaking",
};
const GRANTED_MS = 30 * 60 * 1000;

let settings = null;
let call = null;
let ticking = null;
let isAgentAtWork = false;
let pressed = null;
let isToStart = startsCall;

export const canTalk = () => Boolean(settings);

/** Each time that the page connects: the sidecar may have been started anew, in another way. */
export async function offerTalk() {
  const asked = fetch("/talk", { headers: { Authorization: `Bearer ${token}` } });
  settings = await asked.then((response) => response.json()).catch(() => settings); // The memory is shown all the same.
  if (call?.notice === STOPPED) call = null;
  $("talk").hidden = !settings;
  setText($("talk-model"), settings?.model ?? "");
  if (settings && isToStart) current().unmute();
  isToStart = false;
  draw();
}

/** One that waits could wait all night. But no event tells of an approval until its command ends. */
export function noteAgents(agents) {
  const mayBeGranted = ({ state, ts }) => state === "waiting for approval" && Date.now() - Date.parse(ts) < GRANTED_MS;
  isAgentAtWork = agents.some((agent) => agent.state === "working" || mayBeGranted(agent));
}

function current() {
  if (call && !call.isOver) return call;
  ticking = setInterval(tick, TICK_MS);
  return (call = new Call(settings));
}

function tick() {
  call.tick(isAgentAtWork);
  draw();
}

function draw() {
  const state = call?.state ?? "over";
  const [isOver, hadFocus] = [state === "over", $("talk-buttons").contains(document.activeElement)];
  if (isOver) {
    clearInterval(ticking);
    // What never reached the model goes back into the box.
    if (call?.typed.length) $("say").value = [...call.typed.splice(0), $("say").value].join(" ").trim();
  }
  const notice = call?.notice;
  $("talk").dataset.state = state;
  $("talk").style.setProperty("--level", Math.sqrt(call?.level ?? 0).toFixed(2));
  setText($("talk-state"), STATES[state]);
  setText($("talk-notice"), notice?.text ?? "");
  $("talk-notice").classList.toggle("quiet", !notice?.isFault);
  const isMuted = !isOver && state !== "asking" && call.isMuted;
  setText($("mute"), isMuted ? "Unmute" : "Mute");
  $("mute").classList.toggle("on", isMuted);
  if ($("start").hidden !== isOver) return;
  $("start").hidden = !isOver;
  $("mute").hidden = $("hang-up").hidden = isOver;
  if (hadFocus) $(isOver ? "start" : "mute").focus();
}

/** The second click of a double click would land on the button that took this one's place. */
function onPress(id, act) {
  $(id).addEventListener("click", (click) => {
    if (click.detail < 2 || pressed === id) {
      pressed = id;
      act();
    }
    draw();
  });
}

onPress("start", () => current().unmute());
onPress("mute", () => (call.isMuted ? call.unmute() : call.mute()));
onPress("hang-up", () => call.hangUp());
$("typing").addEventListener("submit", (event) => {
  event.preventDefault();
  if ($("say").value.trim()) current().type($("say").value.trim());
  $("say").value = "";
  draw();
});
