import re

from tests.promises.surface import LISTING, MEMBERS, surface
from tests.support import ROOT


def test_every_promise_is_kept_and_every_new_one_is_listed(tmp_path):
    promised, found = set(LISTING.read_text().splitlines()), surface(tmp_path)

    assert sorted(promised - found) == [], "Programs rely on these. Bring them back."
    assert sorted(found - promised) == [], "To promise these for good, run `make surface`."


def test_the_manual_names_every_promised_member():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    words = set(re.findall(r"\w+", "".join(re.findall("`.*?`", manual))))

    assert {*MEMBERS, *" ".join(MEMBERS.values()).split()} - words <= {"__matmul__"}
