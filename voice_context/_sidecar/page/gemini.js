// One connection in Gemini Live's protocol. call.js says what a protocol's class must do.

import { encoded } from "./audio.js";

const RATE = 16000;
const HEARING_MS = 1500; // Only transcripts show that the person is speaking.

export class Gemini {
  static rate = RATE;
  isReplying = false;
  #send;
  #call;
  #heardAt = 0;
  #hasSpoken = false;

  constructor(send, call, { model, instructions, voice }) {
    [this.#send, this.#call] = [send, call];
    const speechConfig = voice ? { voiceConfig: { prebuiltVoiceConfig: { voiceName: voice } } } : undefined;
    const setup = {
      model: model.includes("/") ? model : `models/${model}`,
      generationConfig: { responseModalities: ["AUDIO"], speechConfig },
      systemInstruction: { parts: [{ text: instructions }] },
      inputAudioTranscription: {},
      contextWindowCompression: { slidingWindow: {} },
    };
    send({ setup });
  }

  get isHearing() {
    return Date.now() - this.#heardAt < HEARING_MS;
  }

  audio(samples) {
    this.#send({ realtimeInput: { audio: { mimeType: `audio/pcm;rate=${RATE}`, data: encoded(samples) } } });
  }

  pause() {
    this.#send({ realtimeInput: { audioStreamEnd: true } });
  }

  type(text) {
    this.#call.speaker.stop();
    this.isReplying = true;
    this.#send({ realtimeInput: { text } });
    return true;
  }

  receive({ setupComplete, goAway, serverContent: content = {} }) {
    if (setupComplete) this.#call.ready();
    if (goAway) this.#call.expiring();
    if (content.inputTranscription) {
      this.#heardAt = Date.now();
      this.#call.heard();
    }
    for (const { inlineData } of content.modelTurn?.parts ?? []) {
      [this.isReplying, this.#hasSpoken, this.#heardAt] = [true, true, 0];
      if (inlineData?.data) this.#call.speaker.play(inlineData.data);
    }
    if (content.interrupted) {
      this.#call.speaker.stop();
      this.#hasSpoken = false;
    }
    if (content.turnComplete) {
      this.isReplying = content.interactionStatus === "IN_PROGRESS";
      if (this.#hasSpoken) this.#call.answered();
      this.#hasSpoken = false;
    }
  }
}
