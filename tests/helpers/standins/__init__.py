"""Strict local stand-ins for the voice providers, built from their SDKs' types and their docs."""
