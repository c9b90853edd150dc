"""Turn the record of a fit into tables, text and plots."""
