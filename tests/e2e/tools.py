"""Renders the shipped manifests with the real programs."""

import json
import os
import subprocess

import yaml

from tests.checkout import MANIFESTS

CHART = MANIFESTS / "chart"
KEEP = "scheduling.berth.dev/keep"


def documents(text):
    return [each for each in yaml.safe_load_all(text) if each]


def of_kind(objects, kind):
    return [each for each in objects if each["kind"] == kind]


class Tools:
    def __init__(self, folder):
        self._folder = folder

    def run(self, program, *arguments, given=""):
        env = os.environ | {"KUBECONFIG": os.devnull}
        argv = [self._folder / program, *arguments]
        done = subprocess.run(argv, input=given, text=True, capture_output=True, env=env)
        if done.returncode:
            raise ValueError(done.stdout + done.stderr)
        return done.stdout

    def chart(self, *options, release="berth", namespace="berth-system", **values):
        where = [release, CHART, f"--namespace={namespace}"]
        given = json.dumps(values)
        return documents(self.run("helm", "template", *where, *options, "--values=-", given=given))

    def kustomized(self, folder):
        return documents(self.run("kustomize", "build", folder))
