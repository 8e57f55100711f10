"""Your tools. config/tools.json names each by its import path."""
