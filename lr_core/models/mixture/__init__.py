"""The Gaussian mixture of speakers that both hierarchical models use."""
