"""Finds secrets in text and in talk. `secrets.mask` and `secrets_in_talk.mask_turn` do it."""
