// The token moves from the address bar to this tab's storage, where a reload finds it.

const KEY = "voice-context-token";

const given = new URLSearchParams(location.search);

function take() {
  const kept = new URLSearchParams([...given].filter(([name]) => ["token", "person"].includes(name)));
  history.replaceState(history.state, "", "/page/");
  try {
    if (kept.get("token")) sessionStorage.setItem(KEY, kept);
    return new URLSearchParams(sessionStorage.getItem(KEY) ?? "");
  } catch {
    return kept; // Storage is blocked, so only reloading is lost.
  }
}

/** With a token for anyone, also whose memory to open. */
export const access = take();
export const token = access.get("token");
/** Only for the tab that `talk` opens, and not after a reload. */
export const startsCall = given.has("talk");
