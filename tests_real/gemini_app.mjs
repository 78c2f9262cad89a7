// An app on @google/genai that types one question and prints all that it sees.
import { createRequire } from "node:module";

const { GoogleGenAI } = createRequire(new URL("../tests/node/", import.meta.url))("@google/genai");
const [baseUrl, question] = process.argv.slice(2);
let answered = false;
const session = await new GoogleGenAI({ apiKey: "dummy", httpOptions: { baseUrl } }).live.connect({
  model: "gemini-3.8-live",
  config: { responseModalities: ["TEXT"] },
  callbacks: {
    onmessage(message) {
      console.log(JSON.stringify(message));
      // aimock also completes a turn right after a tool call.
      answered ||= Boolean(message.serverContent?.modelTurn);
      if (answered && message.serverContent?.turnComplete) session.close();
    },
  },
});
session.sendClientContent({ turns: question });
