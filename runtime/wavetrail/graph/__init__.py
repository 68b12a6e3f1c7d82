"""What users declare, its checks, and its loops. Nothing here runs a node."""
