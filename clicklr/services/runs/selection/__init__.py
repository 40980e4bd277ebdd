"""Selection of the recordings and pairs that a system is validated on."""
