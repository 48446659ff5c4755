"""Plain modules for one device. They know no files, Ray or DDP."""
