"""`crabsight accept`: a line's results beside labelled crabs, as a report to sign."""
