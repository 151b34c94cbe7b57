"""What the loop's nodes are handed, how their spending is added up, and the record of a finished run."""
