"""These modules are the provider's side of each protocol, for `ScriptedServer`.

Each has `read_request`, `whole` for a reply that is not streamed, and for one that is,
`opening_events` up to the last of its content and then `closing_events`.
"""
