"""The front door. Importing it loads nothing, as hooks come through it."""
