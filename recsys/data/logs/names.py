"""The usual names of a log's columns."""

import re

# Compared in lower case, without spaces or punctuation.
_USUAL_NAMES = {
    "session": """session sessionid sessionkey sid visitid usersession invoice invoiceno""",
    "user": """user userid uid customer customerid visitor visitorid reviewerid userpseudoid""",
    "item": """item itemid iid product productid sku movieid asin stockcode articleid""",
    "time": """time timestamp ts datetime date eventtime eventtimestamp eventdate eventts
        clickedat createdat occurredat orderdate invoicedate""",
    "rating": """rating stars overall""",
    "event": """event eventtype eventname action behavior behaviortype""",
}
USUAL = {role: frozenset(names.split()) for role, names in _USUAL_NAMES.items()}


def spellings(name: str) -> set[str]:
    """`clicks.item_id` is also `item_id`, and so is RecBole's `item_id:token`."""
    name = re.sub(r":(token|float)$", "", name.strip())
    return {plain(name), plain(name.rpartition(".")[2])} - {""}


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
