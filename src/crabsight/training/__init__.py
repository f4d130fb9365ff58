"""The `train` command and its loop: data, optimizer, scheduler, EMA and DDP."""
