"""Device selectors. An engine parses and runs them, after Berth has bounded what they can cost."""
