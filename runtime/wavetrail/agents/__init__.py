"""Messages, calls and usage in one shape, whichever framework or instrumentation reported them."""
