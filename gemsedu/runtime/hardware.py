"""The units in which an NVIDIA GPU runs threads and moves memory."""

WARP = 32  # threads that run together
SECTOR = 32  # bytes that memory moves as one
CACHE_LINE = 128  # bytes that the cache looks up as one
