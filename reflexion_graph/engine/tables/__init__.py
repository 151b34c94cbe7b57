"""The one reader of users' tables: tasks, labels, examples and recorded runs."""

from reflexion_graph.engine.tables.columns import Columns
from reflexion_graph.engine.tables.rows import Row, at_row, numbered_rows, read_rows, within_limit

__all__ = ["Columns", "Row", "at_row", "numbered_rows", "read_rows", "within_limit"]
