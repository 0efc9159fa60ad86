"""What every layer computes with: kernels, threads, a memory budget and flat arrays."""
