"""Write a text that meets a rubric."""
