"""`voice-context hook`: turns a coding agent's events into drafts, results and actions.

It runs on every tool call, and most record nothing. So these modules import little more than
`json` does. The store (with pydantic, pathlib and typing) is reached only through `HookRun.memory`,
and `prose` and `turns` are loaded only when there is something to put into words.
"""
