"""Find which column has each role, and parse its values: ids, times and ratings."""
