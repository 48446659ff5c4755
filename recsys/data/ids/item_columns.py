"""Recognise the columns of a table of items by their names: ids, stock, or attributes."""

import re

from recsys.data.column_names import USUAL, spellings, words


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SUPPLY = "supply"
"""The aspect of columns like `qty`, `in_stock` and `sold_out`, which stand for one another."""

_ITEMS = USUAL["item"] | _words(
    """itemno itemnumber itemcode productno productnumber productcode articleno articlenumber
    skuid skucode"""
)
_IN_STOCK = _words(
    """instock stock stocklevel stockstatus stockqty stockquantity stockcount quantity qty
    quantityavailable qtyavailable availablequantity availableqty onhand qtyonhand quantityonhand
    unitsinstock inventory inventoryqty inventoryquantity variantinventoryqty available
    availability onhandqty onhandquantity sellablequantity qtyavail qtyremaining quantityremaining
    endingquantity onhandcurrent availabletosell salable saleable afnfulfillablequantity
    verfügbar menge quantité"""
)
_LISTED = _words("active aktiv enabled published visible forsale status poststatus")
_SOLD_OUT = _words("soldout outofstock unavailable")
_WITHDRAWN = _words(
    """inactive disabled discontinued hidden deleted archived blocked banned barred excluded
    recalled"""
)
STOCK_WORDS = _words(
    """stock instock inventory available availability bestand lagerbestand verfügbarkeit lieferbar
    disponibilité disponible disponibilidad existencias voorraad estoque 库存 在庫"""
)
_AMOUNTS = _words("qty quantity count level units num n total")
_BESIDE_STOCK = _AMOUNTS | _words(
    """is has in on for sale hand status flag current left remaining item items product variant
    variants offer offers"""
)
_WRAPPERS = _words("variant variants offer offers product item node fields attributes data")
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
    names = _bare_names(name)
    if names & (_IN_STOCK | _LISTED):
        return True
    return False if names & (_SOLD_OUT | _WITHDRAWN) else None


def stock_sense(name: str) -> bool | None:
    """Like `means_for_sale`, but also for names of several words, such as `qty_in_stock`.

    `brand.active` is about the brand, `stock_berlin` is only a part of the stock, and
    `out_of_stock_qty` is a threshold, so these give None.
    """
    own, outer = set(words(name)), words(name.rpartition(".")[0])
    if (sense := means_for_sale(name)) is not None and (not outer or outer[-1] in _WRAPPERS):
        return sense
    if not (own & STOCK_WORDS and own <= STOCK_WORDS | _BESIDE_STOCK | {"not", "out", "of"}):
        return None
    if words(name)[-1] == "on":  # `available_on` is a date.
        return None
    if own.isdisjoint({"not", "out"}):
        return True
    return False if own.isdisjoint(_AMOUNTS) else None


def stock_aspect(name: str) -> str:
    """What a stock column tells: `SUPPLY`, or a flag of its own, such as "discontinued"."""
    return min(_bare_names(name) & (_LISTED | _WITHDRAWN), default=SUPPLY)


def _bare_names(name: str) -> set[str]:
    return {re.sub("^(is|product|item)|flag$", "", spelling) for spelling in spellings(name)}


def is_attribute(name: str) -> bool:
    """Whether a column holds row numbers, prices or the like, and so neither ids nor stock."""
    own = words(name)
    if any(means_for_sale(word) is not None for word in (name, *own)):
        return False
    return name.lower() in ("#", "n", "no", "nr") or not _DESCRIPTIVE.isdisjoint(own)


def describes_items(name: str) -> bool:
    """Whether a column is known to hold something other than item ids."""
    return is_attribute(name) or means_for_sale(name) is not None
