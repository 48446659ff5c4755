"""Recognise the columns of a table of items by their names: ids, stock, or attributes."""

from recsys.data.column_names import USUAL, spellings, words


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ITEMS = USUAL["item"] | _words(
    """itemno itemnumber itemcode productno productnumber productcode articleno articlenumber
    skuid skucode variantsku"""
)
_FOR_SALE = _words(
    """instock stock stocklevel stockstatus stockqty stockquantity stockcount quantity qty
    quantityavailable qtyavailable availablequantity availableqty onhand qtyonhand quantityonhand
    unitsinstock inventory inventoryqty inventoryquantity variantinventoryqty available
    availability active enabled published visible forsale status"""
)
_NOT_FOR_SALE = _words(
    """soldout outofstock unavailable inactive disabled discontinued hidden deleted archived
    blocked banned barred excluded recalled"""
)
_DESCRIPTIVE = _words(
    """price cost discount tax weight size rank position index row line unnamed score rating
    ratings reviews sales views clicks category brand year date time user customer session
    name title description"""
)


def item_rank(name: str, log_column: str | None) -> int:
    """Score a column name as item ids: 3 for the log's, 2 for a usual one, 1 for `id`, else 0."""
    names = spellings(name)
    if names & spellings(log_column or ""):
        return 3
    return 2 if names & _ITEMS else int("id" in names)


def means_for_sale(name: str) -> bool | None:
    """True for a name like `in_stock`, False for one like `sold_out`, and None for any other."""
    names = {spelling.removeprefix("is") for spelling in spellings(name)}
    if names & _FOR_SALE:
        return True
    return False if names & _NOT_FOR_SALE else None


def is_attribute(name: str) -> bool:
    """Whether a column holds row numbers, prices or the like, and so neither ids nor stock."""
    own = words(name)
    if any(means_for_sale(word) is not None for word in (name, *own)):
        return False
    return name.lower() in ("#", "n", "no", "nr") or not _DESCRIPTIVE.isdisjoint(own)


def describes_items(name: str) -> bool:
    """Whether a column is known to hold something other than item ids."""
    return is_attribute(name) or means_for_sale(name) is not None
