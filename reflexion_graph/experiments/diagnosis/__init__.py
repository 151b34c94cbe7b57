"""Have a model say why each run failed, and group the runs by the meaning of that."""

from reflexion_graph.experiments.diagnosis.stages import Diagnoses, Failure, diagnose, most_calls

__all__ = ["Diagnoses", "Failure", "diagnose", "most_calls"]
