// Runs on the audio thread: turns the microphone into 16-bit pieces at the provider's rate.

registerProcessor("capture", class extends AudioWorkletProcessor {
  constructor({ processorOptions: { rate, seconds } }) {
    super();
    this.step = rate / sampleRate;
    this.piece = new Int16Array(rate * seconds);
    this.filled = this.sum = this.count = this.due = 0;
  }

  process([[samples = []]]) {
    for (const sample of samples) {
      // The mean of what one sample stands for, so that high tones do not fold into the speech.
      this.sum += sample;
      this.count += 1;
      this.due += this.step;
      if (this.due < 1) continue;
      const value = Math.max(-1, Math.min(1, this.sum / this.count)) * 32767;
      for (this.sum = this.count = 0; this.due >= 1; this.due -= 1) this.add(value);
    }
    return true;
  }

  add(value) {
    this.piece[this.filled] = value;
    this.filled = (this.filled + 1) % this.piece.length;
    if (!this.filled) this.port.postMessage(this.piece);
  }
});
