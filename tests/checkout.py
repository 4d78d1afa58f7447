"""Where the shipped files are."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
MANIFESTS = ROOT / "manifests"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
