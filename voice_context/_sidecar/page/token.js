// The token moves from the address bar to this tab's storage, where a reload finds it.

const KEY = "voice-context-token";

const given = new URLSearchParams(location.search);

function take() {
  const isNew = given.has("token") || given.has("person");
  history.replaceState(isNew ? { person: given.get("person") ?? undefined } : history.state, "", "/page/");
  try {
    if (given.get("token")) sessionStorage.setItem(KEY, given.get("token"));
    return sessionStorage.getItem(KEY);
  } catch {
    return given.get("token"); // Storage is blocked, so only reloading is lost.
  }
}

function read(signed) {
  try {
    return JSON.parse(atob(signed.split(".")[1].replaceAll("-", "+").replaceAll("_", "/")));
  } catch {
    return null;
  }
}

export const token = take();
/** What a signed token says of itself, unchecked: only to word advice. Null for any other token. */
export const claims = read(token);
/** With a token for anyone, whose memory to open. It stays the same until the page loads again. */
export const person = history.state?.person;
/** Only for the tab that `talk` opens, and not after a reload. */
export const startsCall = given.has("talk");
