// Why a call ended or falters, and what the person can do about it.

import { count } from "./dom.js";

const WORDS_CHARS = 300;
const MICROPHONE = {
  NotAllowedError: "The microphone was refused. Allow it for this page, at the left of the address bar, and for your browser in the system's privacy settings.",
  NotFoundError: "No microphone was found. Plug one in.",
  NotReadableError: "The microphone is busy. Close the program that is using it.",
};

export const MOVED = { text: "The call went on in another tab." };
export const STOPPED = { isFault: true, text: "The sidecar has stopped. Run voice-context talk again." };
export const UNANSWERED = { endsWithAnswer: true, text: "The connection dropped before an answer came. Please say that again." };
export const UNPLUGGED = { isFault: true, text: "The microphone has gone. Plug it in again, and press Unmute." };

export function afterSilence({ silence_seconds: seconds }) {
  const time = seconds < 60 ? count(seconds, "second") : count(seconds / 60, "minute");
  return { text: `Hung up after ${time} of silence with no agent at work, since a call may be billed. Press Talk to carry on.` };
}

export function withMicrophone(error) {
  const cause = MICROPHONE[error.name] ?? `The microphone could not be opened (${error.message}). Check it in your system's settings.`;
  return { isFault: true, text: `${cause} Then try again, or type instead.` };
}

export function withSidecar({ words, status }) {
  return { isFault: true, text: `The sidecar did not take the call (HTTP ${status}). ${words}\nPress Talk to try again.` };
}

/** `status` is that of a refused connection, and `words` are the server's own. */
export function withProvider(settings, { words, status }) {
  const said = words.slice(0, WORDS_CHARS).replace(/\s+/g, " ") + (words.length > WORDS_CHARS ? "…" : "");
  const what = status ? `The connection was refused (HTTP ${status})` : words ? "The model's server reported a problem" : "The connection was lost";
  return { isFault: true, endsWithAnswer: true, text: `${what}${said ? `: “${said}”` : "."}\n${advice(settings, words, status)}` };
}

/** Providers share no codes, so this goes by their words. */
function advice({ key_variable: variable, has_key: hasKey, model, voice }, words, status) {
  const again = "and run voice-context talk again.";
  if (status === 429 || /quota|billing|credit|rate.limit|exhausted/i.test(words)) {
    return "Check your account's credit and limits with the provider, or wait a minute. Then try again.";
  }
  if ([401, 403].includes(status) || /api.key|authenticat|credential/i.test(words)) {
    return hasKey ? `Set ${variable} to a valid key, ${again}` : `It needs a key. Set ${variable}, use https if it is on another machine, ${again}`;
  }
  if (voice && /voice/i.test(words) && !/voice-context/.test(words)) return `Choose another --voice than ${voice}, ${again}`;
  if (status === 404 || /model/i.test(words)) return `Check that the server has ${model}. If not, choose one with --model, ${again}`;
  if (status === 502) return "Check your network, or that your own server is running at that address. Then try again.";
  return "Try again. If it keeps happening, check your network and the provider's status.";
}
