// JSON-RPC to the sidecar, over a WebSocket that reconnects by itself.

import { person, token } from "./token.js";

const PATIENCE_MS = 15000;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 3000;
const OFFLINE = "The sidecar is not answering.";

const TOKEN_ENDED = 1008;
const whose = person === undefined ? {} : { person };

const waiting = new Map();
let socket = null;
let lastId = 0;
let retryMs = FIRST_RETRY_MS;
let handlers;

/** `onStatus` is given "online", "offline", or "refused" and the sidecar's reason. */
export function connect({ onStatus, onEvent }) {
  handlers = { onStatus, onEvent };
  if (token) open();
  else onStatus("refused");
}

export const isOnline = () => socket?.readyState === WebSocket.OPEN;

export function call(method, params = {}) {
  if (!isOnline()) return Promise.reject(new Error(OFFLINE));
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
  socket.onclose = drop;
  socket.onopen = () => {
    retryMs = FIRST_RETRY_MS;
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
  for (const { reject } of waiting.values()) reject(new Error(OFFLINE));
  if (code === TOKEN_ENDED) return handlers.onStatus("refused", reason);
  handlers.onStatus("offline");
  retryLater();
}

function retryLater() {
  setTimeout(retry, retryMs);
  retryMs = Math.min(retryMs * 2, LONGEST_RETRY_MS);
}

// Plain HTTP first: a failed WebSocket does not say why, and browsers delay the next one.
async function retry() {
  const headers = { Authorization: `Bearer ${token}` };
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const response = await fetch(`/?${new URLSearchParams(whose)}`, { headers, signal }).catch(() => null);
  const reason = await response?.text().catch(() => "");
  if (response?.ok) open();
  else if ([400, 401, 403].includes(response?.status)) handlers.onStatus("refused", reason.trim());
  else retryLater();
}
