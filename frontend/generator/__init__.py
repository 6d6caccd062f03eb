"""`milliner gen-es`: the ES functions of C, C++ and Python, from operators' prototypes."""
