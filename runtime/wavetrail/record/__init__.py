"""What a run leaves behind: its models, values, patches and masking."""
