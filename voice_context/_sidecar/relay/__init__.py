"""Carries calls between a voice app and its provider."""
