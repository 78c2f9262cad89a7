"""Each wire protocol as a state machine without I/O: frames in, effects out."""
