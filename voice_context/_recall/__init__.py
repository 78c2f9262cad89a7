"""Spoken references and search. No language model is involved."""
