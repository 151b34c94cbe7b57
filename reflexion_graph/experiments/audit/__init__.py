"""Measure an evaluator against labelled answers, and learn a playbook that makes a judge better."""
