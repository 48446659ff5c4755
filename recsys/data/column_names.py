"""The usual names of a log's columns."""

import re

# Names are compared in lower case, without spaces or punctuation. `|` separates priority tiers: a
# name is used only if the log has none from an earlier tier.
_NAMES = {
    "session": """session sessionid sessionkey sid visitid usersession
        | gasessionid domainsessionid sessionuuid sessionno sessionnumber""",
    "order": """invoice invoiceno | orderid invoiceid | orderno ordernumber invoicenumber
        | basketid receiptid | transactionid tiorderid | cartid | order basket""",
    "user": """user userid uid customer customerid reviewerid
        | customerno customernumber memberid buyerid | customeremail useremail email""",
    "anonymous": """visitor visitorid userpseudoid | anonymousid anonid domainuserid
        | fullvisitorid cookieid | clientid distinctid networkuserid""",
    "item": """item itemid iid product productid sku movieid asin stockcode articleid
        | contextscomsnowplowanalyticssnowplowecommerceproduct1id
        | productsku itemsku lineitemsku tisku skuid | itemcode itemno productcode
        | variantsku""",
    "time": """time timestamp ts datetime eventtime eventtimestamp eventts
        | derivedtstamp | collectortstamp
        | date eventdate clickedat createdat occurredat orderdate invoicedate""",
    "position": """addtocartorder basketposition cartposition positioninbasket
        | linenumber lineno lineitemnumber orderline | position step sequence seq""",
    "rating": "rating stars overall",
    "event": """unstructeventcomsnowplowanalyticssnowplowecommercesnowplowecommerceaction1type
        ecommerceactiontype | event eventtype eventname action behavior behaviortype""",
    "quantity": """quantity qty lineitemquantity itemquantity productquantity orderquantity
        tiquantity units | orderqty qtyordered quantityordered orderedquantity netquantity
        qtysold quantitysold soldqty salesqty salesquantity lineqty linequantity itemqty menge
        productqty quantityrefund netitemssold quantitypurchased qtyinvoiced anzahl quantité
        cantidad""",
}
RANKED = {
    role: [frozenset(rank.split()) for rank in names.split("|")] for role, names in _NAMES.items()
}
USUAL = {role: frozenset().union(*ranks) for role, ranks in RANKED.items()}


def spellings(name: str) -> set[str]:
    """The plain names of a column: `clicks.item_id` and `item_id:token` are also `itemid`."""
    name = re.sub(r":(token|float)$", "", name.strip())
    return {plain(name), plain(name.rpartition(".")[2])} - {""}


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def words(name: str) -> list[str]:
    """The words of a name like `viewedAt`, `viewed_at` or `Viewed at`, in lower case."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
