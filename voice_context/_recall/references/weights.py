"""What each signal adds to an item's score, in log odds.

Fitted by `benchmarks/data/fit_references.py`; refit after changing what a signal means.
"""

# Without and with the embedding model.
_WEIGHTS = {
    "base": (-2.6, -3.6),
    # A describing word that the item has, by how it was found.
    "same": (2.6, 1.9),
    "alike": (1.3, 1.0),
    "synonym": (3.3, 2.2),
    "status": (4.1, 4.1),
    "related": (6.3, 2.8),
    "faint": (1.4, 1.2),
    "alike, odd": (2.5, 2.4),  # What was heard is not everyday English, so it may well be misheard.
    "faint, odd": (2.5, 2.5),
    "label": (4.5, 4.5),  # A number or a letter.
    "amount": (-0.7, -0.5),  # A number that only counts something.
    "share": (2.1, 3.7),  # Of the describing words, the part that it has.
    "whole name": (3.1, 3.0),
    "sort": (1.3, 0.2),  # A word such as "email".
    "incidental": (1.8, 1.0),  # A word that is only said about the item.
    # A describing word that the item lacks.
    "no label": (-5.9, -6.3),  # A number or a letter.
    "no qualifier": (-1.8, -2.4),  # It narrows down a word that the item has: "the *spring* menu".
    "no qualifier, a name": (-4.5, -4.8),
    "alike in place": (1.5, 1.3),  # The word that it has there sounds like the missing one,
    "rival in place": (-1.4, -1.9),  # or is of the same subject.
    "no such thing": (-0.2, -0.2),  # "Is there *a florist*?"
    "no proper name": (-1.3, -1.2),
    "no sort": (-1.7, -1.6),
    "no sort, in part": (-1.8, -1.9),  # Other words did match.
    "no word of another": (-1.2, -1.1),  # Another recent item has it.
    "no object": (-1.3, -1.2),  # It has only the verb: "did you book the *taxi*?".
    "no head": (-1.3, -1.9),  # It has only the word that narrows this one down.
    "no odd word": (-0.5, -0.5),
    "no noun": (-0.2, -0.2),
    "no other word": (0.0, 0.0),
    # The form of the sentence.
    "presumed": (0.1, 0.2),  # "The one where…" takes for granted that there is one.
    "doubted": (-1.6, -1.9),  # "Did you…?" does not.
    "hinted type": (0.2, 0.1),
    "likely type": (1.2, 1.0),
    "wrong type": (-2.6, -2.4),
    # The item.
    "pending": (0.4, 0.8),
    "old": (-1.7, -1.7),  # It lies before the current stretch of work.
    "old, in part": (-1.6, -2.0),  # In a long history, something always fits in part.
    # Meaning, as cosine similarity.
    "similarity": (0, 6.6),
    "lead": (0, 9.2),  # Over the other recent items.
}
CORE: dict[str, float] = {name: pair[0] for name, pair in _WEIGHTS.items()}
SEMANTIC: dict[str, float] = {name: pair[1] for name, pair in _WEIGHTS.items()}

ENOUGH = 0.9  # The score below which nothing is claimed.
MARGIN = 0.3  # Scores closer than this are a tie,
MARGIN_SAME_WORDS = 2.0  # and these, where both items have the same words.
