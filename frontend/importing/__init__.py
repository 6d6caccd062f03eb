"""What the importers share: operators that `es` lacks, and the choice of outputs and state."""
