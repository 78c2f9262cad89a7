// What the page says of its connection, and the remedy that fits its kind of token.

import { claims, token } from "./token.js";

const LABELS = { online: "Connected", offline: "Offline", busy: "Waiting", refused: "No access" };
const RETRYING = "What you see may be out of date. Reconnecting…";
const MOVED = "If it was started again on another port, open the new address: voice-context talk or serve prints it.";
const OWN_URL = "Open the URL that voice-context talk or serve prints, or the url in sidecar.json.";
const WITH_THE_NEW_ONE = "Then open this page at /?token= with the new token.";

/** `{ label, notice }`, for what link.js reports. */
export function standing(status, reason) {
  const label = LABELS[status];
  if (status === "online") return { label };
  if (status === "refused") return { label, notice: refusal(reason.replace(" Ask for a new one.", "")) };
  return { label, notice: [reason, RETRYING, status === "offline" && !claims && MOVED].filter(Boolean).join(" ") };
}

const isOperators = () => Boolean(claims) && claims.sub === undefined;

function wrongAddress() {
  const refused = `The sidecar does not take ${location.origin} for its own address.`;
  if (isOperators()) return `${refused} A token for anyone works only there, so open this page without the proxy.`;
  return `${refused} Open this page without the proxy, or run voice-context serve with --allow-origin ${location.origin}.`;
}

/** No address that `serve` prints can replace a signed token, as it opens another memory. */
function refusal(reason) {
  if (/--allow-origin|not in a browser/.test(reason)) return wrongAddress();
  if (!token) return `${reason} Open the link that you were given again. If this is your own sidecar: ${OWN_URL}`;
  // For a token that it does not know, the sidecar's words are for programs.
  if (!claims) return `${/Bearer/.test(reason) ? "This tab has no valid token." : reason} ${OWN_URL}`;
  const grant = claims.grant === "write" ? "write" : "read";
  if (isOperators()) return `${reason} An operator's token is made by voice-context token --anyone --grant ${grant}. ${WITH_THE_NEW_ONE}`;
  return `${reason} Get a new link from whoever gave you this one. It is made with voice-context token PERSON --grant ${grant}.`;
}
