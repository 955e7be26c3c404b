"""Starting the cluster of a profile, and removing it again. Each module has one `launch`."""
