"""Where the shipped files are."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
MANIFESTS = ROOT / "manifests"
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
