"""Null models and score tests that the genome scan and the cis scan share."""
