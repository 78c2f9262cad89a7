// Write a draft, see it arrive, and fetch what a voice model would be given.
// Start `voice-context serve`, then:
//   node client.mjs STATE_DIRECTORY                            (Node 22 or later)
//   node --experimental-websocket client.mjs STATE_DIRECTORY   (Node 20)
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

async function connect(url, onEvent) {
  const socket = new WebSocket(url);
  const waiting = new Map();
  let lastId = 0;
  await new Promise((resolve, reject) => {
    socket.onopen = resolve;
    socket.onerror = () => reject(new Error("Cannot connect. Is `voice-context serve` running?"));
  });
  socket.onmessage = ({ data }) => {
    const { id, method, params, result, error } = JSON.parse(data);
    if (method === "event") return onEvent(params);
    if (error) waiting.get(id)?.reject(new Error(error.message));
    else waiting.get(id)?.resolve(result);
    waiting.delete(id);
  };
  socket.onclose = () => waiting.forEach(({ reject }) => reject(new Error("The sidecar closed.")));
  const call = (method, params = {}) =>
    new Promise((resolve, reject) => {
      if (socket.readyState !== WebSocket.OPEN) throw new Error("The sidecar closed.");
      waiting.set(++lastId, { resolve, reject });
      socket.send(JSON.stringify({ jsonrpc: "2.0", id: lastId, method, params }));
    });
  return { call, close: () => socket.close() };
}

async function main(directory = "state") {
  const file = join(directory, "sidecar.json");
  if (!globalThis.WebSocket) throw new Error("Run this with `node --experimental-websocket`.");
  if (!existsSync(file)) throw new Error(`There is no ${file}. Start \`voice-context serve\`.`);
  const { rpc_url, tokens } = JSON.parse(readFileSync(file, "utf8"));

  let onEvent;
  const firstEvent = new Promise((resolve) => (onEvent = resolve));
  const { call, close } = await connect(`${rpc_url}?token=${tokens.write}`, onEvent);

  await call("subscribe");
  await call("add_draft", { name: "Mini Draft A", summary: "The launch post", source: "node" });
  console.log("event:", (await firstEvent).kind);

  const { session } = await call("open_session");
  console.log("tool:", await call("call_tool", { session, name: "recent_context" }));

  const injection = await call("next_injection", { session });
  if (injection) {
    // A real app sends the text to its model here, and confirms only once that worked.
    console.log(`injection (${injection.kind}, ${injection.tokens} tokens):\n${injection.text}`);
    await call("confirm_injection", { session, id: injection.id });
  }
  close();
}

main(process.argv[2]).catch((error) => {
  console.error(error.message);
  process.exit(1);
});
