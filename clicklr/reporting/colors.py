"""Colors that pages and plots share."""

HYPOTHESIS_COLORS = {"same": "#0072b2", "different": "#d55e00"}
"""Blue and vermilion from the Okabe-Ito palette, reserved for the two hypotheses."""
