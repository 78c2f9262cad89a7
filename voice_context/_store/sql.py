"""How a JSON value, or a list of any length, gets into a query."""

import orjson

LISTED = "(SELECT value FROM json_each(?))"  # Its value is `dumps` of a list.


def dumps(value: object) -> str:
    return orjson.dumps(value).decode()
