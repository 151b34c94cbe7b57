"""`reflexion runs report`: what fails in a production log, why, and what it costs."""
