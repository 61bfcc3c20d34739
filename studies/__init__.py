"""The experiments behind the kit's recorded results. docs/experiments.md says how to run them."""
