"""Imports what `berth run` does, in its order, so that the fork server has it all."""

from importlib import import_module

from berth.cli.lazy_imports import defer_generated_client

import_module("berth.cli.main")
import_module("berth.model.kinds")
defer_generated_client()
for name in ("uvloop", "berth.cli.configuration", "berth.runtime.main", "tests.e2e.forked"):
    import_module(name)
