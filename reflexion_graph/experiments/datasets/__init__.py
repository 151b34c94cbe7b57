"""Read task files, labelled files and logs, and split them."""
