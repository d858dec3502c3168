# The batches of PyTorch 1.13's own files.
