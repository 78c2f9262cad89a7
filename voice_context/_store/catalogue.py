"""What an index of items needs in order to keep up. Callers hold the transaction."""

from voice_context._records import Item
from voice_context._store.journal import Journal


def everything(journal: Journal) -> list[Item]:
    """Every version of every item, in the order of writing."""
    return journal.items("1 ORDER BY row")


def changed_since(journal: Journal, seq: int) -> list[Item]:
    """Every version of the items that were written or ended after event `seq`."""
    return journal.items(
        "id IN (SELECT record FROM events WHERE seq > ? AND kind IN ('draft', 'action', 'result')) "
        "ORDER BY row",
        seq,
    )
