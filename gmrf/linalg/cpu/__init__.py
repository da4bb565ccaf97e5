"""The native kernels, their machine instructions, and their bridge to XLA."""
