// One voice call, over as many provider sessions as it takes. The sidecar briefs each of them.
//
// A protocol's class is made for each session, with a function that sends a message, this call and
// the settings. It has `rate`, `isHearing`, `isReplying`, `receive(message)`, `audio(samples)`,
// `pause()` for when audio stops, and `type(text)`, which returns false if it must be tried again.

import { PIECE_SECONDS, Speaker, openMicrophone } from "./audio.js";
import { Gemini } from "./gemini.js";
import { OpenAI } from "./openai.js";
import { token } from "./token.js";
import * as trouble from "./trouble.js";

const PROTOCOLS = { openai: OpenAI, gemini: Gemini };
const RETRIES_MS = [0, 500, 1000, 2000, 4000, 8000, 15000, 15000];
const OPENING_MS = 30000;
const STEADY_MS = 30000; // A session that lasted this long was no failed try.
const LULL_MS = 3000;
const LINGER_MS = 2000; // After a hang-up, for the transcript of the last words.
const HELD_PIECES = 15 / PIECE_SECONDS; // What is said between two sessions need not be repeated.

export class Call {
  id = `talk-${crypto.getRandomValues(new Uint32Array(1))[0].toString(16)}`;
  speaker = new Speaker();
  isOver = false;
  isMuted = true;
  level = 0;
  /** What to tell the person, as `{ text, isFault, endsWithAnswer }`. */
  notice = null;
  /** Lines that the model has not yet been sent. */
  typed = [];

  #settings;
  #socket = null;
  #session = null;
  #readyAt = null;
  #hasBeenReady = false;
  #isExpiring = false;
  #tries = 0;
  #timer = null;
  #held = [];
  #closeMicrophone = null;
  #isAsking = false;
  #lastError = "";
  #spokeAt = Date.now();
  #workedAt = 0;
  #isUnanswered = false;

  constructor(settings) {
    this.#settings = settings;
  }

  get state() {
    if (this.isOver) return "over";
    if (!this.#readyAt) return this.#hasBeenReady ? "reconnecting" : this.#socket ? "connecting" : "asking";
    if (this.#session.isHearing) return "hearing";
    if (this.speaker.isPlaying) return "speaking";
    return this.#session.isReplying ? "thinking" : this.isMuted ? "muted" : "listening";
  }

  /** A socket stops taking messages a moment before it says that it has closed. */
  get #canSend() {
    return this.#readyAt && this.#socket.readyState === WebSocket.OPEN;
  }

  get #hasOpenTurn() {
    return this.#readyAt && (this.#isUnanswered || this.#session.isHearing);
  }

  /** Nothing is billed until there is a microphone, or something typed. */
  async unmute() {
    if (this.#isAsking) return;
    this.#isAsking = true;
    try {
      const { rate } = PROTOCOLS[this.#settings.provider];
      this.#closeMicrophone ??= await openMicrophone(rate, (samples) => this.#onAudio(samples), () => this.#onUnplugged());
      if (this.isOver) return this.#closeMicrophone();
      [this.isMuted, this.notice] = [false, null];
      this.#begin();
    } catch (error) {
      this.notice = trouble.withMicrophone(error);
      if (this.state === "asking") this.hangUp(this.notice);
    } finally {
      this.#isAsking = false;
    }
  }

  mute() {
    [this.isMuted, this.level] = [true, 0];
    if (this.#canSend) this.#session.pause();
  }

  type(text) {
    this.typed.push(text);
    this.#begin();
    this.#sendTyped();
  }

  hangUp(notice = null) {
    if (this.isOver) return;
    [this.isOver, this.notice, this.level] = [true, notice, 0];
    const hasLastWords = this.#canSend && this.#hasOpenTurn;
    if (hasLastWords) this.#session.pause();
    this.#disconnect(hasLastWords ? LINGER_MS : 0);
    this.#closeMicrophone?.();
    this.speaker.close();
  }

  /** Several times a second. */
  tick(isAgentAtWork) {
    const now = Date.now();
    if (["hearing", "speaking"].includes(this.state)) this.#spokeAt = now;
    if (isAgentAtWork) this.#workedAt = now;
    if (now - Math.max(this.#spokeAt, this.#workedAt) > this.#settings.silence_seconds * 1000) {
      this.hangUp(trouble.afterSilence(this.#settings));
    } else if (this.#isExpiring && ["listening", "muted"].includes(this.state) && now - this.#spokeAt > LULL_MS) {
      this.#connect(); // In a lull, and not in mid-sentence when the provider cuts us off.
    }
  }

  // What a session reports.

  ready() {
    if (this.#readyAt) return;
    clearTimeout(this.#timer);
    [this.#readyAt, this.#hasBeenReady] = [Date.now(), true];
    const held = this.#held.splice(0);
    for (const samples of held) this.#session.audio(samples);
    if (held.length && this.isMuted) this.#session.pause();
  }

  heard() {
    [this.#spokeAt, this.#isUnanswered] = [Date.now(), true];
  }

  answered() {
    [this.#tries, this.#lastError, this.#isUnanswered] = [0, "", false];
    if (this.notice?.endsWithAnswer) this.notice = null;
  }

  expiring() {
    this.#isExpiring = true;
  }

  failed(words) {
    this.#lastError = words;
    if (this.#readyAt) this.notice = trouble.withProvider(this.#settings, { words });
    else this.#onClosed(words);
  }

  #begin() {
    this.speaker.wake();
    this.#spokeAt = Date.now();
    if (this.state === "asking") this.#connect();
  }

  #onAudio(samples) {
    if (this.isMuted) return;
    this.level = samples.reduce((most, sample) => Math.max(most, Math.abs(sample)), 0) / 32768;
    if (this.#canSend) this.#session.audio(samples);
    else if (this.#held.push(samples) > HELD_PIECES) this.#held.shift();
  }

  #onUnplugged() {
    this.#closeMicrophone();
    [this.#closeMicrophone, this.notice] = [null, trouble.UNPLUGGED];
    this.mute();
  }

  #sendTyped() {
    if (!(this.#canSend && this.typed.length && this.#session.type(this.typed.join("\n")))) return;
    this.typed = [];
    this.heard();
  }

  #connect() {
    this.#disconnect();
    const query = new URLSearchParams({ token, call: this.id });
    const socket = (this.#socket = new WebSocket(`${location.origin.replace("http", "ws")}/talk?${query}`));
    const Protocol = PROTOCOLS[this.#settings.provider];
    socket.binaryType = "arraybuffer";
    socket.onclose = () => this.hangUp(trouble.STOPPED); // Or it would take the next run's call over.
    socket.onopen = () => {
      socket.onclose = ({ reason }) => this.#onClosed(reason || this.#lastError);
      this.#session = new Protocol((message) => socket.send(JSON.stringify(message)), this, this.#settings);
    };
    socket.onmessage = ({ data }) => this.#onMessage(JSON.parse(typeof data === "string" ? data : new TextDecoder().decode(data)));
    this.#timer = setTimeout(() => this.#onClosed("It did not answer."), OPENING_MS);
  }

  #disconnect(afterMs = 0) {
    const socket = this.#socket;
    clearTimeout(this.#timer);
    if (socket) {
      socket.onopen = socket.onmessage = socket.onclose = null;
      setTimeout(() => socket.close(1000), afterMs);
    }
    [this.#socket, this.#readyAt, this.#isExpiring, this.#isUnanswered] = [null, null, false, false];
  }

  #onMessage(message) {
    if (message.type === "talk.moved") return this.hangUp(trouble.MOVED);
    if (message.is_ours && message.type === "talk.refused") return this.hangUp(trouble.withSidecar(message));
    if (message.type === "talk.refused") return this.#onClosed(message.words, message.status);
    this.#session.receive(message);
    this.#sendTyped();
  }

  #onClosed(words, status) {
    if (this.#readyAt && Date.now() - this.#readyAt > STEADY_MS) this.#tries = 0;
    const isForGood = status < 500 && status !== 429;
    if (!this.#hasBeenReady || isForGood || this.#tries === RETRIES_MS.length) {
      return this.hangUp(trouble.withProvider(this.#settings, { words, status }));
    }
    if (this.#hasOpenTurn) this.notice = trouble.UNANSWERED;
    this.#disconnect();
    this.#timer = setTimeout(() => this.#connect(), RETRIES_MS[this.#tries++]);
  }
}
