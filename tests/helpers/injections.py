"""What a host sends its model."""


def delivered(call):
    """The text of the injection that is due, now confirmed. Empty if none is."""
    if injection := call.injector.next_injection():
        call.injector.confirm(injection)
    return injection.text if injection else ""
