"""Runs on a real model, and the inputs that are made for them."""
