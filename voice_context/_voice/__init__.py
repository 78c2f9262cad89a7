"""What the model sees: tools, rendering to a budget, and when to inject.

Text for a model is worded last: lines, quotes and cues keep their parts until then, so that nothing
has to parse our own wording. Only text that has left us is read again: the log, for `forget`, and a
summary that a host brings from another session.
"""
