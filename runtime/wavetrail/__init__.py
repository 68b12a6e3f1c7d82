"""Run agent workflows as graphs, and explain every run."""
