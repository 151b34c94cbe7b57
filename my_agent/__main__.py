"""Run the agent on one task: python -m my_agent "A slogan for a bakery." """

import sys

from dotenv import load_dotenv
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver

from my_agent.graph import build

load_dotenv()
graph = build().compile(checkpointer=InMemorySaver(), interrupt_after=["reflector"])
thread: RunnableConfig = {"configurable": {"thread_id": "1"}}

result = graph.invoke({"task": " ".join(sys.argv[1:]) or "A slogan for a bakery."}, thread)
while graph.get_state(thread).next:
    # The run is paused. To steer it, call graph.update_state(thread, {"reflections": ["..."]}) here.
    trial = result["trials"][-1]
    print(f"Trial {trial['number']}: {trial['answer']}\n  {trial['feedback']}\n  {trial['reflection']}")
    result = graph.invoke(None, thread)
print(f"{result['status']}: {result['answer']}")
