"""What the scheduler knows of a nest, and how long it expects the nest to take."""
