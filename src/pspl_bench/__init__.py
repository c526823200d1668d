"""Measurements of skills on the twin."""
