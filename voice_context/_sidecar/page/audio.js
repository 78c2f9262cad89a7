// The microphone and the speaker. Audio travels as base64 of 16-bit mono samples.

export const PIECE_SECONDS = 0.04;
const REPLY_RATE = 24000;
const LEAD_SECONDS = 0.08; // Before a reply's first piece, so that the next is in time.

export const encoded = (samples) => btoa(String.fromCharCode(...new Uint8Array(samples.buffer)));

/** Resolves to a function that closes it. `onLost` is called if it is unplugged or taken away. */
export async function openMicrophone(rate, onPiece, onLost) {
  const audio = { echoCancellation: true, noiseSuppression: true, autoGainControl: true, channelCount: 1 };
  const stream = await navigator.mediaDevices.getUserMedia({ audio });
  const context = new AudioContext(); // At its own rate: not every browser resamples a microphone.
  await context.audioWorklet.addModule("/page/capture.js");
  const capture = new AudioWorkletNode(context, "capture", { processorOptions: { rate, seconds: PIECE_SECONDS } });
  capture.port.onmessage = ({ data }) => onPiece(data);
  context.createMediaStreamSource(stream).connect(capture).connect(context.destination);
  const [track] = stream.getAudioTracks();
  track.onended = onLost;
  return () => {
    capture.port.onmessage = track.onended = null;
    track.stop();
    context.close();
  };
}

/** Plays pieces one after another. They arrive much faster than they are heard. */
export class Speaker {
  #context = new AudioContext({ sampleRate: REPLY_RATE });
  #queued = new Set();
  #end = 0;
  #last = null;

  get isPlaying() {
    return this.#queued.size > 0;
  }

  /** A browser keeps a page silent until it has been clicked, or has the microphone. */
  wake() {
    this.#context.resume();
  }

  play(base64, item) {
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    const samples = new Int16Array(bytes.buffer, 0, bytes.length >> 1);
    if (!samples.length) return;
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: REPLY_RATE });
    buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0);
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    const now = this.#context.currentTime;
    const start = this.#end > now ? this.#end : now + LEAD_SECONDS;
    const offset = this.#last && this.#last.item === item ? this.#last.offset + this.#last.source.buffer.duration : 0;
    const piece = (this.#last = { source, item, start, offset });
    this.#end = start + buffer.duration;
    this.#queued.add(piece);
    source.onended = () => this.#queued.delete(piece);
    source.connect(this.#context.destination);
    source.start(start);
  }

  /** Returns, for each item that was cut short, how many milliseconds of it were heard. */
  stop() {
    const heard = new Map();
    for (const { source, item, start, offset } of this.#queued) {
      const played = Math.min(Math.max(this.#context.currentTime - start, 0), source.buffer.duration);
      if (!heard.has(item)) heard.set(item, Math.floor((offset + played) * 1000));
      source.stop();
    }
    this.#queued.clear();
    this.#end = 0;
    return heard;
  }

  close() {
    this.#context.close();
  }
}
