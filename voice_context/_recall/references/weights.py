"""What each signal adds to an item's score, in log odds.

Fitted by `benchmarks/data/fit_references.py`; refit after changing what a signal means.
"""

# Without and with the embedding model.
_WEIGHTS = {
    "base": (-2.5, -3.5),
    # A describing word that the item has, by how it was found.
    "same": (2.6, 1.9),
    "alike": (1.1, 0.8),
    "synonym": (3.1, 1.9),
    "status": (4.1, 4.1),
    "related": (6.1, 2.7),
    "faint": (1.2, 1.1),
    "alike, odd": (2.3, 2.2),  # What was heard is not everyday English, so it may well be misheard.
    "faint, odd": (2.4, 2.2),
    "label": (4.5, 4.4),  # A number or a letter.
    "amount": (-0.2, -0.3),  # A number that only counts something.
    "share": (2.1, 3.7),  # Of the describing words, the part that it has.
    "whole name": (3.2, 3.2),
    "sort": (1.2, 0.1),  # A word such as "email".
    "incidental": (2.0, 1.1),  # A word that is only said about the item.
    # A describing word that the item lacks.
    "no label": (-5.2, -5.7),  # A number or a letter.
    "no qualifier": (-1.8, -2.4),  # It narrows down a word that the item has: "the *spring* menu".
    "no qualifier, a name": (-4.6, -4.9),
    "alike in place": (2.1, 2.0),  # The word that it has there sounds like the missing one,
    "rival in place": (-1.4, -1.9),  # or is of the same subject.
    "no such thing": (0.0, -0.1),  # "Is there *a florist*?"
    "no proper name": (-1.4, -1.4),
    "no sort": (-1.9, -1.8),
    "no sort, in part": (-2.0, -2.1),  # Other words did match.
    "no word of another": (-1.0, -0.9),  # Another recent item has it.
    "no object": (-1.2, -1.1),  # It has only the verb: "did you book the *taxi*?".
    "no head": (-1.4, -1.8),  # It has only the word that narrows this one down.
    "no odd word": (-0.6, -0.5),
    "no noun": (-0.3, -0.3),
    "no other word": (0.0, 0.0),
    # The form of the sentence.
    "presumed": (0.1, 0.2),  # "The one where…" takes for granted that there is one.
    "doubted": (-1.7, -1.9),  # "Did you…?" does not.
    "hinted type": (0.3, 0.3),
    "likely type": (1.3, 1.1),
    "wrong type": (-2.7, -2.6),
    # The item.
    "pending": (0.5, 0.9),
    "old": (-1.8, -1.8),  # It lies before the current stretch of work.
    "old, in part": (-1.5, -2.0),  # In a long history, something always fits in part.
    # Meaning, as cosine similarity.
    "similarity": (0, 6.3),
    "lead": (0, 9.5),  # Over the other recent items.
}
CORE: dict[str, float] = {name: pair[0] for name, pair in _WEIGHTS.items()}
SEMANTIC: dict[str, float] = {name: pair[1] for name, pair in _WEIGHTS.items()}

ENOUGH = 0.9  # The score below which nothing is claimed.
MARGIN = 0.3  # Scores closer than this are a tie,
MARGIN_SAME_WORDS = 2.0  # and these, where both items have the same words.
