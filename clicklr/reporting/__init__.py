"""Plots and HTML reports, rendered only from the results of a finished run or case."""
