// JSON-RPC to the sidecar, over a WebSocket that reconnects by itself.

import { person, token } from "./token.js";

const PATIENCE_MS = 15000;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 3000;
const NO_ANSWER = "The sidecar is not answering.";
const NO_SOCKET = "The sidecar answers, but its WebSocket does not open. A proxy in between may not pass WebSockets on.";
const BUSY = { 429: "There are too many connections", 503: "The sidecar cannot take this page just now" };
const TRIES_AT_A_SOCKET = 3;
const REASON_CHARS = 300;

const TOKEN_ENDED = 1008;
const whose = person === undefined ? {} : { person };

const waiting = new Map();
let socket = null;
let lastId = 0;
let retryMs = FIRST_RETRY_MS;
let failedSockets = 0;
let whyNot = "The page has not connected yet.";
let handlers;

/** `onStatus` is given "online", or else "offline", "busy" or "refused" and the reason. Only "refused" is for good. */
export function connect({ onStatus, onEvent }) {
  handlers = { onStatus, onEvent };
  if (token) open();
  else report("refused", "This tab has no token.");
}

export const isOnline = () => socket?.readyState === WebSocket.OPEN;

export function call(method, params = {}) {
  if (!isOnline()) return Promise.reject(new Error(whyNot));
  const id = ++lastId;
  socket.send(JSON.stringify({ jsonrpc: "2.0", id, method, params }));
  // A connection can die without closing, as when a laptop sleeps.
  const timer = setTimeout(drop, PATIENCE_MS);
  return new Promise((resolve, reject) => waiting.set(id, { resolve, reject })).finally(() => {
    clearTimeout(timer);
    waiting.delete(id);
  });
}

function open() {
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/rpc?${new URLSearchParams({ token, ...whose })}`);
  socket.onclose = () => {
    socket = null;
    if (++failedSockets === 1) retry(); // At once, to learn why.
    else retryLater();
  };
  socket.onopen = () => {
    socket.onclose = drop;
    [retryMs, failedSockets] = [FIRST_RETRY_MS, 0];
    handlers.onStatus("online");
  };
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.method) handlers.onEvent();
    else if (message.error) waiting.get(message.id)?.reject(new Error(message.error.message));
    else waiting.get(message.id)?.resolve(message.result);
  };
}

function drop({ code, reason } = {}) {
  if (!socket) return;
  socket.onclose = socket.onmessage = null;
  socket.close();
  socket = null;
  if (code === TOKEN_ENDED) {
    report("refused", reason);
  } else {
    report("offline", NO_ANSWER);
    retryLater();
  }
  for (const { reject } of waiting.values()) reject(new Error(whyNot));
}

function report(status, reason) {
  whyNot = reason;
  handlers.onStatus(status, reason);
}

function retryLater() {
  setTimeout(retry, retryMs);
  retryMs = Math.min(retryMs * 2, LONGEST_RETRY_MS);
}

// Plain HTTP first: a failed WebSocket does not say why, and browsers delay the next one.
// Unlike a GET, a POST has the Origin for which a socket may be refused.
async function retry() {
  const headers = { Authorization: `Bearer ${token}` };
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const response = await fetch(`/?${new URLSearchParams(whose)}`, { method: "POST", headers, signal }).catch(() => null);
  const status = response?.status;
  // The sidecar's own reasons are plain text, unlike a proxy's.
  const isPlain = response?.headers.get("content-type")?.startsWith("text/plain");
  const words = isPlain ? (await response.text().catch(() => "")).trim().slice(0, REASON_CHARS) : "";
  if (response?.ok) {
    if (failedSockets >= TRIES_AT_A_SOCKET) report("offline", NO_SOCKET);
    return open();
  }
  failedSockets = 0;
  if ([400, 401, 403].includes(status)) return report("refused", words || `This tab was refused (HTTP ${status}).`);
  if ([429, 503].includes(status)) report("busy", `${BUSY[status]} (HTTP ${status}). ${words}`.trim());
  else report("offline", NO_ANSWER);
  retryLater();
}
