"""The default actor and reflector, and an existing agent as the actor."""
