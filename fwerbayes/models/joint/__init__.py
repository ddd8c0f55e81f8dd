"""Several models of the same subjects: one null for all, and their combination."""
