"""What is kept between runs: the database of LangGraph's checkpointer and store, and an agent's log."""
