"""LR models, one per module. `catalog` maps their names to their classes."""
