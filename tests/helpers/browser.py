"""How the tests start Chromium."""

import os
import shutil

import pytest

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = "<img class=planted src=x><script class=planted>document.title=1</script>"
REPORT_VIOLATIONS = """
addEventListener("securitypolicyviolation", (e) => console.error("CSP", e.violatedDirective))
"""
# Adds up what the page has had the speaker play.
WATCH_SPEAKER = """
window.played = { seconds: 0, peak: 0, stopped: 0 };
const { start, stop } = AudioBufferSourceNode.prototype;
AudioBufferSourceNode.prototype.start = function (...when) {
  played.peak = Math.max(played.peak, ...this.buffer.getChannelData(0));
  this.addEventListener("ended", () => this.wasStopped || (played.seconds += this.buffer.duration));
  start.apply(this, when);
};
AudioBufferSourceNode.prototype.stop = function () {
  played.stopped += this.wasStopped = 1;
  stop.call(this);
};
"""


def chromium(microphone=None):
    """Playwright's options for launching it. `microphone` is a WAV file."""
    path = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    fake = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={microphone}"]
    return {"executable_path": path, "args": FLAGS + fake * bool(microphone)}


def collect_errors(tab):
    """The list that gets its script errors, console errors and violations of the policy."""
    errors = []
    tab.on("pageerror", lambda error: errors.append(str(error)))
    tab.on("console", lambda line: line.type == "error" and errors.append(line.text))
    return errors
