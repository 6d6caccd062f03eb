"""What passes are written with: rules, patterns, their driver, and checks on what users write."""
