"""The experiments behind the kit's recorded results. docs/records.md says how to run them."""
