"""The Recorder, and the spans and log events that it sends."""
