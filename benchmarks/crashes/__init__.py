"""Sends orders with side effects through servers that keep dying, and counts what was lost or repeated."""
