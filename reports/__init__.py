"""Telling people: result files and their renderings."""
