"""Passes that bind loops and buffers to the run-time support and reach the LLVM dialect."""
