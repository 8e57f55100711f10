"""The same team in each peer framework. These modules run in the peers' own virtual environment."""
