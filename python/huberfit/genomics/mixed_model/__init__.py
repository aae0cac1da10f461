"""The whole-genome mixed model of the genome scan."""
