"""Files on disks and object storage: folders, locks, containers, and format versions."""
