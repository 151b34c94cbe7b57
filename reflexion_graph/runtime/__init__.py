"""What a reader of the loop may skip: sync and async, metering, saved calls, tracing."""
