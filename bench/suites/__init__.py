"""Speed comparisons. Each module defines `generate_cases`, which yields `harness.Case`s."""
