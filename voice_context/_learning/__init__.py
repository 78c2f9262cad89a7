"""Turns finished talk into notes, with the background model."""
