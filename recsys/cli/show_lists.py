"""Print a list of items, or say what went into a file of lists."""

from recsys.cli.show import Lines, Result, _table


def items(value: Result) -> Lines:
    ids = [id_ if id_.isprintable() else repr(id_) for id_ in value["items"]]
    columns = {"Rank": [str(rank + 1) for rank in range(len(ids))], "Item": ids}
    for header, key in (("Title", "titles"), ("Why", "reasons")):
        if any(value.get(key, ())):
            columns[header] = [_printable(text or "") for text in value[key]]
    scores = [f"{score:.3f}" for score in value["scores"]]
    rows = zip(*columns.values(), scores, strict=True)
    yield _table([*columns, "Score"], rows, text_columns=len(columns))
    if value.get("source") == "trending":
        yield "Nothing is known of this visitor, so the list is what is trending."
    yield from _time_of_asking(value)


def file(value: Result) -> Lines:
    from recsys.tasks import TASKS  # imported late, since it loads Arrow

    owners = next((key for task in TASKS.values() if (key := f"{task.owner}s") in value), "items")
    yield f"Wrote {value['rows']:,} rows for {value[owners]:,} {owners} to {value['output']}"
    if value.get("trending"):
        yield f"Nothing is known of {value['trending']:,} of them, who get what is trending."
    if value["skipped"]:
        why = (
            "for which there is nothing to offer"
            if owners == "items"
            else "of whom nothing is known"
        )
        yield f"Skipped {value['skipped']:,} {owners} {why}."
    yield from _time_of_asking(value)


def _printable(text: str) -> str:
    """Put text on one line, and escape control characters for the terminal."""
    text = " ".join(text.split())
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def _time_of_asking(value: Result) -> Lines:
    if value.get("at"):
        yield f"Request time: {value['at']}"
    elif "at" in value:
        yield "The model doesn't know the request's time."
