"""The recommendation models: PyTorch modules for one device, which know no files, Ray or DDP."""
