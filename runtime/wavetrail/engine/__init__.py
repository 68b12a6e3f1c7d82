"""Runs a `Graph`. To follow a run, read these in order:

graph       the methods that users call
execution   one run, from its input to its `Run`
runner      the one loop: next wave → executor → commit → recorder
scheduler   which nodes run in which wave; pure
node_run    a node's steps in one wave; `dispatcher` starts them as their limits allow
executors   where steps run: on threads, or on an event loop
run_step    one step: the node, with its `attempts` and `subgraphs`, and then its conditions
resume      starting from a stored run
"""
