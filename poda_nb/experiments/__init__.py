"""Named experiments, the run store, records and sweeps."""
