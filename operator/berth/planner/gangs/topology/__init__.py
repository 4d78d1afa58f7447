"""Where a gang's members go relative to each other: domains, sub-groups and ranks."""
