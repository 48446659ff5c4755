"""What the name of a catalogue's column says about its values."""

import re

from recsys.data.column_names import plain, words
from recsys.data.ids.item_columns import STOCK_WORDS, describes_items, item_rank

UNCLEAR_STOCK = "unclear stock column"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TITLES = _words(
    """title name titel titre titulo título titolo nom nombre nome naam nazwa название наименование
    bezeichnung 名称 商品名 商品名称 标题 タイトル 상품명"""
)
_OF_ITEM = re.compile(r"^(product|prod|produkt|item|article|artikel|movie|book|track|display)")
_TEXT = _words("description desc body summary overview text details beschreibung synopsis abstract")
_CATEGORIES = _words(
    """category categoryid cat kategorie categorie catégorie categoria brand marke marque vendor
    manufacturer supplier seller department aisle genre type class group family color colour
    material gender author artist publisher country language zip postcode"""
)
_TAGS = _words("tags tag keywords labels genres categories attributes collections topics")
_MEASURES = _words("price preis prix precio cost msrp weight grams width height length year cents")
_CODES = _words("id ids code key no nr")
_IDS = _words("gtin ean upc isbn barcode mpn sku asin uuid guid unnamed")
_ROW_NUMBERS = _words("index idx row rowid rownum rownumber indexlevel0 position n")
_ADDRESSES = _words("url urls uri link href src handle slug permalink email thumbnail filename")
_OUTCOMES = _words(
    """sold orders purchases bought views clicks impressions visits reviews review ratings rating
    stars votes vote likes favorites favourites wishlists downloads plays popularity popular
    bestseller bestsellers bestselling trending rank salesrank revenue conversion conversions ctr
    sales interactions score also together related upsells recommended updated modified"""
)
_NO_OUTCOMES = _words("age content energy")  # as in `age_rating`
_TIMES = _words("at date timestamp created added seen")
_EVENTS = _words("order purchase view click visit like play download sale cart favorite wishlist")
_COUNTS = _words("count counts cnt num number total n rate last")


def title_rank(name: str) -> int:
    """2 for a name like `title` or `product_name`, 1 for one like `title_en`, and otherwise 0."""
    if _OF_ITEM.sub("", plain(name)) in _TITLES:
        return 2
    own = words(name)
    return int(len(own) == 2 and own[0] in _TITLES and len(own[1]) == 2 and own[1] != "id")


def is_text(name: str) -> bool:
    return bool(title_rank(name)) or (_has(name, _TEXT) and not is_category(name))


def is_category(name: str) -> bool:
    return _has(name, _CATEGORIES)


def is_tags(name: str) -> bool:
    return _has(name, _TAGS)


def is_measure(name: str) -> bool:
    return _has(name, _MEASURES)


def is_code(name: str) -> bool:
    """Whether the name says that the column's numbers are codes, as in `brand_id`."""
    return _ends_in(name, _CODES) or words(name)[:1] == ["id"]


def is_vector(name: str) -> bool:
    return any(re.fullmatch(r"emb(ed(ding)?s?)?|vec(tors?)?", word) for word in words(name))


def may_be_ids(name: str) -> bool:
    return not (describes_items(name) or is_measure(name) or plain(name) in _ROW_NUMBERS)


def reason_against(name: str) -> str:
    """Return why a column with this name must not be a feature, or "" if it may be."""
    if (
        _has(name, _IDS)
        or plain(name) in _ROW_NUMBERS
        or (item_rank(name, None) and "." not in name)
    ):
        return "ids" if plain(name) not in ("item", "product") else ""
    if _has(name, _ADDRESSES) and not _has(name, _CATEGORIES | {"type"}):
        return "addresses"
    if _has(name, STOCK_WORDS):
        return UNCLEAR_STOCK
    is_count = _has(name, _EVENTS) and _has(name, _COUNTS)
    is_count = is_count or plain(name) in ("count", "cnt", "freq")
    is_other = _has(name, _NO_OUTCOMES) or _ends_in(name, _CATEGORIES | {"price", "by"})
    if (is_count or _has(name, _OUTCOMES) or "bestsell" in plain(name)) and not is_other:
        return "may leak future sales"
    return "dates" if _ends_in(name, _TIMES) else ""


def _ends_in(name: str, known: frozenset[str]) -> bool:
    return not known.isdisjoint(words(name)[-1:])


def _has(name: str, known: frozenset[str]) -> bool:
    return not known.isdisjoint(words(name))
