"""Exports as vendors and office programs write them."""

import io
import json
import lzma
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from recsys import InputError
from recsys.ingest.files import log_file
from tests.ingest.support import CLEAN, EXPECTED, START, TABLE, items_of
from tests.support import NO_SPLITS, prepared

ROWS = TABLE.to_pylist()
NOON = "2024-03-10T12:00:0{}Z".format


def lines(rows):
    return "\n".join(map(json.dumps, rows))


def zipped(members):
    with zipfile.ZipFile(sink := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return sink.getvalue()


JSON = {
    "wrapped twice": json.dumps({"ok": True, "result": {"tags": [{"a": 1}], "rows": ROWS}}),
    "one after another": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "keys in other cases": lines([*ROWS[:2], {key.upper(): v for key, v in ROWS[2].items()}]),
    **{
        f"pandas {orient}": TABLE.to_pandas().to_json(orient=orient)
        for orient in ("columns", "split", "table")
    },
}


@pytest.mark.parametrize("form", JSON)
def test_json_in_any_wrapping(read, form):
    assert read(JSON[form]) == EXPECTED


def test_archives(read):
    head, first, *rest = CLEAN.splitlines(keepends=True)
    parts = {"a/1.csv": head + first, "a/2.csv": head + "".join(rest)}
    notes = {"README.md": "# Clicks", "__MACOSX/a/._1.csv": b"\0\5\26\7"}

    assert read(zipped(parts | notes), "LOG.ZIP") == EXPECTED
    assert read(lzma.compress(CLEAN.encode()), "log.csv.xz") == EXPECTED


def test_a_workbook_is_its_sheets_of_clicks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Orders", 2])
    for n in (1, 2):
        sheet = book.create_sheet(f"week {n}")
        for row in (["Report"], [], ["Order ID", "SKU", "Date", "Note"]):
            sheet.append(row)
        for sku in (4006490000001, "007"):
            sheet.append([n, sku, datetime(2024, 3, n, 10, 5)])
    book.save(tmp_path / "log.xlsx")

    dataset = prepared(tmp_path / "out", tmp_path / "log.xlsx", **NO_SPLITS)

    assert (dataset.manifest.rows, dataset.all_items.ids.to_pylist()) == (
        4,
        ["007", "4006490000001"],
    )
    assert "The sheet 'Sheet' is not part of the log." in dataset.manifest.guesses


def ga4(n, name, *items):
    return {
        "event_date": "20240310",
        "event_timestamp": str(START + n * 10**6),
        "event_name": name,
        "event_params": [{"key": "page", "value": {"string_value": "/"}}],
        "user_id": None,
        "user_pseudo_id": "17.42",
        "ecommerce": {"transaction_id": "T1" if name == "purchase" else None},
        "items": [{"item_id": item, "item_name": "n", "quantity": 1} for item in items],
    }


def segment(n, event, **properties):
    times = {"timestamp": NOON(n), "receivedAt": NOON(9), "sentAt": NOON(8)}
    return {"anonymousId": "c", "type": "track", "event": event, "properties": properties} | times


GA4 = [ga4(0, "page_view"), ga4(1, "view_item_list", "x", "y"), ga4(2, "view_item", "a")]
GA4.append(ga4(3, "purchase", "b", "c"))
VENDORS = {
    "ga4 json": lines(GA4),
    "ga4 table": pa.Table.from_pylist(GA4),
    "segment": lines(
        [
            segment(0, "Product Viewed", product_id="a", sku="A"),
            segment(1, "Product Removed", product_id="x", sku="X"),
            segment(2, "Order Completed", products=[{"product_id": "b"}, {"product_id": "c"}])
            | {"userId": "ann"},
        ]
    ),
    "snowplow": "collector_tstamp,derived_tstamp,event,user_id,domain_userid,domain_sessionidx,"
    "domain_sessionid,ti_orderid,ti_sku,ti_quantity\n"
    + "".join(
        f"{NOON(9 - n)},{NOON(n)},transaction_item,,d,1,s,o,{i},1\n" for n, i in enumerate("abc")
    ),
    "shopify": "Name,Email,Paid at,Created at,Lineitem name,Lineitem sku,Cancelled at\n"
    + "".join(f"#2,,,2024-03-11 09:10:00 +0100,n,{sku},\n" for sku in "abc")
    + "#1,a@example.com,,2024-03-10 09:10:00 +0100,n,z,\n",
}


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_vendors_export_needs_no_option(read, vendor):
    assert list(items_of(read(VENDORS[vendor])).values()) == [["a", "b", "c"]]


WESTERN = "café crème,größe,jalapeño,£5 voucher,men\u2019s shirt,smörgås,açúcar,ÉCLAIR,Ø12,œuf,2 m²"
OTHERS = {
    "cp1251": "чайник-5",
    "koi8-r": "А-12",  # noqa: RUF001
    "cp1250": "książka",
    "cp1253": "τσάι",
    "cp1254": "çaydanlık",  # noqa: RUF001
    "shift_jis": "急須",
    "gbk": "茶壶",
    "cp850": "größe",
    "mac_roman": "café",
}


def test_windows_1252_is_read_however_late_its_first_accent_comes(read):
    ids = ["x" * 1000] * 1100 + WESTERN.split(",")
    text = "session,item\n" + "".join(f"s,{id_}\n" for id_ in ids)

    assert read(text.encode("cp1252"))["s"][0] == ids


@pytest.mark.parametrize("encoding", OTHERS)
def test_another_code_page_is_refused_until_it_is_named(read, encoding):
    content = f"session,item\ns,x\ns,{OTHERS[encoding]}\n".encode(encoding)

    with pytest.raises(InputError, match=r"--encoding\. It may be"):
        read(content)
    assert read(content, encoding=encoding)["s"][0] == ["x", OTHERS[encoding]]


def test_each_file_of_a_folder_has_its_own_encoding(read, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    for encoding in ("cp1251", "utf-16", "utf-8"):
        (folder / encoding).write_text("session,item\ns,чай\n", encoding)

    assert read(folder, encoding="cp1251")["s"][0] == ["чай"] * 3


def test_a_text_with_line_breaks_and_commas_swallows_no_row(read):
    review = "Good, cheap, and red.\nWould buy again, and again, and again."
    frame = pd.DataFrame({"session": "s", "item": ["a", "b"], "review": review})

    assert items_of(read(frame.to_csv(index=False))) == {"s": ["a", "b"]}


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (json.dumps(ROWS)[:-1], "log.json", "array is not closed"),
        (lines([{"a": json.loads('{"a":' * 200 + "1" + "}" * 200)}] * 2), "log", "too deeply"),
        ('{"a":' * 100_000 + "1" + "}" * 100_000, "log", "too deeply|recursion depth"),
        ("session,item" + ",x" * 5000, "log", "The limit is 5,000"),
        (zipped({"inner.zip": zipped({"log.csv": CLEAN})}), "log.zip", "Unpack it"),
    ],
    ids=["cut", "deep", "deeper", "wide", "zip in zip"],
)
def test_a_file_past_a_limit_is_refused(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_a_file_that_unpacks_to_far_more_than_its_size_is_refused(read, monkeypatch):
    monkeypatch.setattr(log_file, "ALWAYS_UNPACKED", 2**20)
    text = b"0" * 2**23

    for content, name in ((lzma.compress(text), "log.xz"), (zipped({"log": text}), "log.zip")):
        with pytest.raises(InputError, match="unpacks to over 500 times its size"):
            read(content, name)
