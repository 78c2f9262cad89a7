"""What each signal adds to an item's score, in log odds.

Fitted by `benchmarks/data/fit_references.py`; refit after changing what a signal means.
"""

# Without and with the embedding model.
_WEIGHTS = {
    "base": (-2.5, -3.4),
    # A describing word that the item has, by how it was found.
    "same": (3.0, 2.6),
    "alike": (1.0, 1.0),
    "synonym": (3.7, 2.7),
    "status": (4.2, 4.1),
    "related": (3.1, 1.0),
    "faint": (1.3, 1.0),
    "alike, odd": (1.9, 1.5),  # What was heard is not everyday English, so it may well be misheard.
    "faint, odd": (2.3, 2.4),
    "label": (5.1, 5.0),  # A number or a letter.
    "share": (1.8, 3.1),  # Of the describing words, the part that it has.
    "whole name": (3.0, 2.9),
    "sort": (1.1, 0.1),  # A word such as "email".
    "incidental": (2.7, 1.4),  # A word that is only said about the item.
    # A describing word that the item lacks.
    "no label": (-7.1, -7.1),  # A number or a letter.
    "no qualifier": (-3.7, -4.5),  # It narrows down a word that the item has: "the *spring* menu".
    "no proper name": (-0.9, -1.0),
    "no sort": (-2.3, -2.3),
    "no sort, in part": (-1.9, -2.0),  # Other words did match.
    "no word of another": (-2.3, -2.2),  # Another recent item has it.
    "no object": (-1.5, -1.6),  # It has only the verb: "did you book the *taxi*?".
    "no head": (-0.9, -1.4),  # It has only the word that narrows this one down.
    "no odd word": (-1.3, -1.3),
    "no noun": (-0.2, -0.3),
    "no other word": (0.0, 0.0),
    # The form of the sentence.
    "presumed": (0.5, 0.5),  # "The one where…" takes for granted that there is one.
    "doubted": (-1.8, -2.0),  # "Did you…?" does not.
    "hinted type": (0.4, 0.1),
    "likely type": (1.5, 1.2),
    "wrong type": (-2.2, -2.1),
    # The item.
    "pending": (0.3, 0.4),
    "old": (-2.1, -2.2),  # It lies before the current stretch of work.
    "old, in part": (-2.3, -2.3),  # In a long history, something always fits in part.
    # Meaning, as cosine similarity.
    "similarity": (0, 7.2),
    "lead": (0, 8.4),  # Over the other recent items.
}
CORE: dict[str, float] = {name: pair[0] for name, pair in _WEIGHTS.items()}
SEMANTIC: dict[str, float] = {name: pair[1] for name, pair in _WEIGHTS.items()}

ENOUGH = 0.75  # The score below which nothing is claimed.
MARGIN = 0.6  # Scores closer than this are a tie,
MARGIN_SAME_WORDS = 1.0  # and these, where both items have the same words.
