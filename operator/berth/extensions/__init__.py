"""Rules that are not Berth's own: plugins from entry points, and HTTP extenders."""
