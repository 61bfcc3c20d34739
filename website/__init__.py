"""Builds the course as a static site, with slides: `python -m website`."""
