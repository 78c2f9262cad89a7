"""Search over turns, items and kept texts.

Rarer words count for more, and of equals the later comes first. A turn also gets credit from the
two on each side, so that a question finds its answer. Those are the turns that were written next to
it, an order that an import may not keep. `ranking` has the weights. Word order and repetition count
only in compound names and numbers. Stop words, dates and the cues of a correction are English.
"""
