// An app on @google/genai: says one thing, answers its own tool, and prints all that it saw.
import { GoogleGenAI } from "@google/genai";

const [baseUrl, apiKey, model] = process.argv.slice(2);
const session = await new GoogleGenAI({ apiKey, httpOptions: { baseUrl } }).live.connect({
  model,
  config: {
    responseModalities: ["AUDIO"],
    systemInstruction: "Be brief.",
    outputAudioTranscription: {},
    tools: [{ functionDeclarations: [{ name: "weather" }] }],
  },
  callbacks: {
    onmessage(message) {
      console.log(JSON.stringify(message));
      for (const { id, name } of message.toolCall?.functionCalls ?? []) {
        session.sendToolResponse({ functionResponses: [{ id, name, response: { sky: "clear" } }] });
      }
      if (message.serverContent?.turnComplete) session.close();
    },
    // After a refusal `connect` never settles.
    onerror(event) {
      console.error(event.message);
      process.exit(1);
    },
  },
});
session.sendRealtimeInput({ text: "What is waiting?" });
