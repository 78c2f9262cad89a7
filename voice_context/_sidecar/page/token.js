// The token moves from the address bar to this tab's storage, where a reload finds it.

const KEY = "voice-context-token";

function take() {
  const given = new URLSearchParams(location.search).get("token");
  history.replaceState(history.state, "", "/page/");
  try {
    if (given) sessionStorage.setItem(KEY, given);
    return sessionStorage.getItem(KEY);
  } catch {
    return given; // Storage is blocked, so only reloading is lost.
  }
}

export const token = take();
