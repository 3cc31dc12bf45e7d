"""What the pytorch and pytorch_cuda plugins share."""
