"""Numbers and rules in a request, followed exactly. What does not parse is never guessed."""
