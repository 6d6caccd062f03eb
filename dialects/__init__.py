"""The IR: the `es` and `nest` dialects, their builders, and the kit that declares them."""
