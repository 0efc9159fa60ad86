"""Every layer computes with these kernels, threads, memory budgets and flat arrays."""
