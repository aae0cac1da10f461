"""Variants grouped into cis windows."""
