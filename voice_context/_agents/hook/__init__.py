"""`voice-context hook`: turns a coding agent's events into drafts, results and actions.

It runs on every tool call, and most record nothing. So these modules import little more than
`json` does, and reach the store (with pydantic, pathlib and typing) only through `Scene.store`.
"""
