"""How a request to a model is laid out, and where its cache marks go."""
