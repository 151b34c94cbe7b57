"""What the algorithm stands on, and a reader may skip. Each folder has one job."""
