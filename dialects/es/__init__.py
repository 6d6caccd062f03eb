"""The `es` dialect: operators on tensor values."""
