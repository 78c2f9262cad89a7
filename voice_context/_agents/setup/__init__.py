"""What `init` does: put our entries into the files of coding agents, and take them out."""
