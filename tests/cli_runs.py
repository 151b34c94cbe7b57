"""A small run of the command line, for tests of what happens around it."""

import sys

COMMAND = [sys.executable, "-m", "reflexion_graph.cli"]
ASK = ["ask", "Six sevens?", "--expect", "42"]


def newest_run(cli):
    return cli("runs", "list", "--json").json()[0]["run_id"]
