"""Three small models for recsys, one for each base class."""
