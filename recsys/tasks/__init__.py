"""All that differs between kinds of recommendation: sessions and collaborative filtering."""
