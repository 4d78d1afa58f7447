"""From files and clusters to documents."""
