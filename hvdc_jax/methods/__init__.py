"""A file or folder for each method, and the table of them."""
