"""Act in an environment: a text game, a Gymnasium task or a web page."""
