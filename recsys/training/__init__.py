"""One training loop, the same in one process and in a `torch.distributed` group."""
