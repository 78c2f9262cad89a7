"""What each signal adds to an item's score, in log odds.

Fitted by `benchmarks/data/fit_references.py`; refit after changing what a signal means.
"""

# Without and with the embedding model.
_WEIGHTS = {
    "base": (-2.5, -3.7),
    # A describing word that the item has, by how it was found.
    "same": (3.0, 2.4),
    "alike": (1.3, 1.1),
    "synonym": (3.4, 2.4),
    "status": (4.1, 4.1),
    "related": (6.3, 2.4),
    "faint": (1.4, 1.2),
    "alike, odd": (2.5, 2.4),  # What was heard is not everyday English, so it may well be misheard.
    "faint, odd": (2.5, 2.7),
    "label": (4.3, 4.4),  # A number or a letter.
    "amount": (-0.7, -0.5),  # A number that only counts something.
    "share": (2.0, 3.6),  # Of the describing words, the part that it has.
    "whole name": (3.2, 2.9),
    "sort": (0.5, -0.2),  # A word such as "email".
    "incidental": (2.2, 1.5),  # A word that is only said about the item.
    # A describing word that the item lacks.
    "no label": (-7.1, -7.5),  # A number or a letter.
    "no qualifier": (-2.7, -3.4),  # It narrows down a word that the item has: "the *spring* menu".
    "no qualifier, a name": (-4.7, -5.3),
    "alike in place": (2.0, 1.9),  # The word that it has there sounds like the missing one,
    "rival in place": (-1.3, -1.7),  # or is of the same subject.
    "no such thing": (-0.3, -0.5),  # "Is there *a florist*?"
    "no proper name": (-1.2, -1.1),
    "no sort": (-1.8, -1.7),
    "no sort, in part": (-2.0, -2.2),  # Other words did match.
    "no word of another": (-1.3, -1.3),  # Another recent item has it.
    "no object": (-1.5, -1.4),  # It has only the verb: "did you book the *taxi*?".
    "no head": (-1.6, -2.2),  # It has only the word that narrows this one down.
    "no odd word": (-0.4, -0.3),
    "no noun": (-0.2, -0.3),
    "no other word": (0.0, 0.0),
    # The form of the sentence.
    "presumed": (0.4, 0.6),  # "The one where…" takes for granted that there is one.
    "doubted": (-1.6, -1.9),  # "Did you…?" does not.
    "hinted type": (-0.1, -0.3),
    "likely type": (1.2, 1.0),
    "wrong type": (-2.8, -2.5),
    # The item.
    "pending": (0.1, 0.4),
    "old": (-1.9, -1.9),  # It lies before the current stretch of work.
    "old, in part": (-1.9, -2.2),  # In a long history, something always fits in part.
    # Meaning, as cosine similarity.
    "similarity": (0, 7.7),
    "lead": (0, 9.6),  # Over the other recent items.
}
CORE: dict[str, float] = {name: pair[0] for name, pair in _WEIGHTS.items()}
SEMANTIC: dict[str, float] = {name: pair[1] for name, pair in _WEIGHTS.items()}

ENOUGH = 0.75  # The score below which nothing is claimed.
MARGIN = 0.5  # Scores closer than this are a tie,
MARGIN_SAME_WORDS = 1.5  # and these, where both items have the same words.
