// One connection in OpenAI Realtime's protocol. call.js says what a protocol's class must do.

import { encoded } from "./audio.js";

const RATE = 24000;
const OURS_TO_IGNORE = "unimportant"; // An event id. Cutting off a reply that has just ended is no fault.
const BUSY = "conversation_already_has_active_response";

export class OpenAI {
  static rate = RATE;
  isHearing = false;
  isReplying = false;
  #send;
  #call;
  #cut = new Set();
  #item = null;
  #isCancelling = false;
  #owesReply = false;

  constructor(send, call, { instructions, voice }) {
    [this.#send, this.#call] = [send, call];
    const format = { type: "audio/pcm", rate: RATE };
    const input = { format, turn_detection: { type: "server_vad", interrupt_response: true } };
    const output = { format, voice: voice ?? undefined };
    send({ type: "session.update", session: { type: "realtime", instructions, audio: { input, output } } });
  }

  audio(samples) {
    this.#send({ type: "input_audio_buffer.append", audio: encoded(samples) });
  }

  /** Only silence tells the server that a turn has ended. */
  pause() {
    for (let piece = 0; piece < 10; piece++) this.audio(new Int16Array(RATE / 5));
  }

  type(text) {
    this.#cutOff();
    if (this.isReplying) {
      if (!this.#isCancelling) this.#send({ type: "response.cancel", event_id: OURS_TO_IGNORE });
      this.#isCancelling = true;
      return false;
    }
    const item = { type: "message", role: "user", content: [{ type: "input_text", text }] };
    this.#send({ type: "conversation.item.create", item });
    this.#ask();
    return true;
  }

  receive(event) {
    switch (event.type) {
      case "session.updated":
        return this.#call.ready();
      case "input_audio_buffer.speech_started":
        this.isHearing = true;
        return this.#cutOff();
      case "input_audio_buffer.speech_stopped":
        this.isHearing = false;
        return this.#call.heard();
      case "response.created":
        this.isReplying = true;
        this.#isCancelling = false;
        return;
      case "response.output_audio.delta":
      case "response.audio.delta":
        this.#item = event.item_id;
        return this.#cut.has(event.item_id) || this.#call.speaker.play(event.delta, event.item_id);
      case "response.done":
        return this.#done(event.response);
      case "error":
        return this.#refused(event.error);
    }
  }

  #ask() {
    [this.isReplying, this.#isCancelling, this.#owesReply] = [true, false, false];
    this.#send({ type: "response.create" });
  }

  /** The model must not believe that the rest was heard. More of it may be on its way. */
  #cutOff() {
    if (this.isReplying && this.#item) this.#cut.add(this.#item);
    for (const [item, heard] of this.#call.speaker.stop()) {
      this.#cut.add(item);
      const where = { item_id: item, content_index: 0, audio_end_ms: heard };
      this.#send({ type: "conversation.item.truncate", event_id: OURS_TO_IGNORE, ...where });
    }
  }

  #done({ status, status_details: details }) {
    this.isReplying = false;
    if (status === "failed") this.#call.failed(wordsOf(details?.error));
    else if (status === "completed") this.#call.answered();
    if (this.#owesReply) this.#ask();
  }

  #refused(error) {
    if (error.event_id === OURS_TO_IGNORE) return;
    if ([error.code, error.type].includes(BUSY)) {
      this.#owesReply = true;
    } else if (error.code === "session_expired") {
      this.#call.expiring();
    } else {
      this.isReplying = false;
      this.#call.failed(wordsOf(error));
    }
  }
}

const wordsOf = (error) => error?.message || error?.code || error?.type || "";
