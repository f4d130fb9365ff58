"""Model families: networks, losses and recipes."""
