"""Tree search over the loop's roles: LATS, or a beam."""
