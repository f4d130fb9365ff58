"""What a training run stores: its folder, its weights and the split of its photos."""
