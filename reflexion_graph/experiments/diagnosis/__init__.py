"""Have a model say why each run failed, and group the runs by the meaning of that."""

from reflexion_graph.experiments.diagnosis.failures import Failure, failure_of, most_calls, token_range
from reflexion_graph.experiments.diagnosis.stages import Diagnoses, diagnose

__all__ = ["Diagnoses", "Failure", "diagnose", "failure_of", "most_calls", "token_range"]
