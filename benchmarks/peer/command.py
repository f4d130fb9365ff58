"""The `yolo` command, kept off the network."""

from offline import ultralytics

ultralytics.cfg.entrypoint()
