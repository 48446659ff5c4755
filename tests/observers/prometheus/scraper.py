import threading
from contextlib import contextmanager, suppress

from prometheus_client.parser import text_string_to_metric_families

from tests.servers import get
from tests.support import free_ports


@contextmanager
def scraping(every=0.02):
    """Yields a port, and the texts that a regular scraper has read there."""
    [port], texts, done = free_ports(1), [], threading.Event()

    def scrape():
        while not done.wait(every):
            with suppress(OSError):
                texts.append(get(f"http://127.0.0.1:{port}/metrics"))

    (thread := threading.Thread(target=scrape)).start()
    try:
        yield port, texts
    finally:
        done.set()
        thread.join()


def samples(text, name=None, **labels):
    found = (s for family in text_string_to_metric_families(text) for s in family.samples)
    return [s for s in found if name in (None, s.name) and labels.items() <= s.labels.items()]


def value(text, name, **labels):
    [sample] = samples(text, name, **labels)
    return sample.value
