"""`berth explain`."""

import time
from typing import Any

import click

from berth.cli import options
from berth.cli.answers.explanation import as_text
from berth.cli.progress import Progress

_SHORT_NAMES = {
    "Pod": ("po",),
    "PodGroup": ("bpg", "pg"),
    "Job": (),
    "Deployment": ("deploy",),
    "StatefulSet": ("sts",),
    "Queue": ("bq",),
    "LeaderWorkerSet": ("lws",),
    "JobSet": (),
    "TrainJob": (),
    "RayCluster": (),
    "RayJob": (),
    "RayService": (),
    "PyTorchJob": (),
    "MPIJob": (),
}
_KINDS = {
    word: kind
    for kind, short in _SHORT_NAMES.items()
    for word in (kind.lower(), f"{kind.lower()}s", *short)
}


@click.command(cls=options.OfflineCommand, epilog="Example: berth explain deployment/web -n shop")
@click.argument("target", metavar="KIND/NAME")
@options.file_options
@options.kustomize_option
@options.ignore_kind_option
@click.option("--live", is_flag=True, help="With -f: lay the files over the cluster as it is now.")
@options.cluster_options
@options.namespace_option("If absent: the context's, or with only files, default.")
@options.seed_option
@options.output_option("text", "json", "yaml")
def explain(
    *,
    target: str,
    paths: tuple[str, ...],
    more_paths: tuple[str, ...],
    kustomizations: tuple[str, ...],
    ignored_kinds: list[str],
    live: bool,
    kubeconfig: str | None,
    context: str | None,
    namespace: str | None,
    seed: int,
    output: str,
) -> None:
    """Say why a pod, gang or workload waits, why a pod is where it is, or how a Queue stands.

    KIND is pod, podgroup, queue, job, deployment, statefulset, or that of a job framework, such as
    jobset or lws. It reads the cluster unless -f or -k is given, and works on any scheduler's pods.
    """
    word, slash, name = target.partition("/")
    if not slash and more_paths:
        name, more_paths = more_paths[0], more_paths[1:]
    kind = _KINDS.get(word.lower().partition(".")[0])
    if not kind or not name:
        others = ", ".join(f"{each.lower()}/NAME" for each in _SHORT_NAMES if each != "Pod")
        raise click.UsageError(f"{target!r} must be pod/NAME, or one of {others}")
    has_files = bool(paths or more_paths or kustomizations)
    if (kubeconfig or context) and has_files and not live:
        raise click.UsageError("with -f, --kubeconfig and --context need --live")
    from berth.model.kinds import WORKLOADS
    from berth.offline.explain import report
    from berth.offline.input.cluster import NotAllowed
    from berth.offline.load import LoadedCluster, Options

    cluster = (kubeconfig, context) if live or not has_files else None
    answer: dict[str, Any]
    with Progress() as progress:
        try:
            inventory = options.read_input(
                paths + more_paths, namespace, cluster, progress, kustomizations, ignored_kinds
            )
        except NotAllowed:
            if has_files or kind == "Queue":
                raise
            from berth.offline.explain.from_status import explain_from_status

            answer = explain_from_status((kubeconfig, context), report.KINDS[kind], namespace, name)
        else:
            progress.begin("Pods loaded", len(inventory.stored_pods))
            now = time.time() if cluster else None
            # The operator sees only the pods that exist. A built-in workload is asked for the rest.
            workloads = (each for each in WORKLOADS if each.name == kind)
            about = next(((each, (inventory.namespace, name)) for each in workloads), None)
            asked = Options(seed=seed, now=now, makes_missing_pods=False, asked_about=about)
            loaded = LoadedCluster(inventory, asked, progress.tick)
            loaded.note_unused_templates()
            answer = report.explain(loaded, kind, inventory.namespace, name)
            answer = {"warnings": inventory.all_warnings()} | answer | {"notes": inventory.notes}
    if output == "text":
        options.print_text(as_text(answer))
    else:
        options.print_data(answer, output)
