"""Bounds on input, all well above real use. docs/settings.md states them for users."""

LABEL_CHARS = 1_000  # names, ids, kinds, sources, keys
FIELD_CHARS = 10_000  # summaries, subjects, actions, paths
TURN_CHARS = 100_000
KEPT_TEXT_CHARS = 100_000  # the copy of a draft; the rest is cut, with a cue
MASKED_TEXT_CHARS = KEPT_TEXT_CHARS + 10_000  # so that a secret across the cut is seen whole
DRAFT_FILE_BYTES = 4 * MASKED_TEXT_CHARS
GIVEN_TEXT_CHARS = 10_000_000
TOOL_RESULT_CHARS = 20_000  # of an app's own tool; the rest is cut
QUERY_CHARS = 1_000  # the rest of a query is ignored
HITS = 1_000
FILE_BYTES = 4 * 1024 * 1024
FILE_ITEMS = 2_000
EXTRA_BYTES = 20_000  # unknown keys, of one item or of the file's top level
NESTING = 32
FRAME_BYTES = 4 * 1024 * 1024  # one JSON-RPC message
FRAME_VALUES = 100_000  # in one, counting keys: a list of some 10,000 messages
TOO_MANY_VALUES = f"A message holds at most {FRAME_VALUES:,} values and keys. Send less at once."
RELAY_FRAME_BYTES = 32 * 1024 * 1024  # above what either provider takes

TURNS_IN_VIEW = 4  # before one that is being masked
TURNS_OF_A_CARD = 8  # Its number in four parts, each with a reply.
CLOCK_SKEW_SECONDS = 300
STALE_SECONDS = 6 * 3600
LOCK_SECONDS = 10
OTHERS_TURN_SECONDS = 0.005  # Between the steps of long work, for writers that wait for the lock.
