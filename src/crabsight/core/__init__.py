"""Photos, geometry, detections, drawing and errors: what every other package shares."""
