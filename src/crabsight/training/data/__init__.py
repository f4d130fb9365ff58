"""From labelled photos to batches: the dataset, augmentation and the data loader."""
