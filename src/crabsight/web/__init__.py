"""The local page and its HTTP interface: a thin shell over the functions that the commands call."""
