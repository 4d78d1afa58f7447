"""The custom resources that are known to make no pods, and those that the user says so of."""

from collections.abc import Collection

from berth.offline.input import api_schema
from berth.offline.input.document import Document

# Every kind of these API groups, and of the groups below them.
_GROUPS = (
    *("cert-manager.io", "external-secrets.io", "secrets-store.csi.x-k8s.io", "hashicorp.com"),
    *("kyverno.io", "gatekeeper.sh", "sigstore.dev", "autoscaling.k8s.io", "karpenter.sh"),
    *("karpenter.k8s.aws", "karpenter.azure.com", "networking.istio.io", "security.istio.io"),
    *("telemetry.istio.io", "extensions.istio.io", "linkerd.io", "cilium.io", "projectcalico.org"),
    *("traefik.io", "traefik.containo.us", "projectcontour.io", "configuration.konghq.com"),
    *("k8s.nginx.org", "getambassador.io", "metallb.io", "k8s.cni.cncf.io", "externaldns.k8s.io"),
    *("elbv2.k8s.aws", "vpcresources.k8s.aws", "services.k8s.aws", "networking.gke.io"),
    *("cnrm.cloud.google.com", "aws.upbound.io", "azure.upbound.io", "gcp.upbound.io"),
    *("snapshot.storage.k8s.io", "kueue.x-k8s.io", "topology.volcano.sh", "route.openshift.io"),
    *("source.toolkit.fluxcd.io", "notification.toolkit.fluxcd.io", "image.toolkit.fluxcd.io"),
    *("image.openshift.io", "security.openshift.io", "nfd.k8s-sigs.io", "hnc.x-k8s.io"),
)
# These groups also have kinds that do make pods.
_KINDS = {
    "argoproj.io": {
        *("AppProject", "AnalysisTemplate", "ClusterAnalysisTemplate"),
        *("WorkflowTemplate", "ClusterWorkflowTemplate"),
    },
    "bitnami.com": {"SealedSecret"},
    "cloud.google.com": {"BackendConfig", "ComputeClass"},
    "gateway.envoyproxy.io": {"BackendTrafficPolicy", "ClientTrafficPolicy", "SecurityPolicy"},
    "gateway.networking.k8s.io": {
        *("GatewayClass", "HTTPRoute", "GRPCRoute", "TCPRoute", "TLSRoute", "UDPRoute"),
        *("ReferenceGrant", "BackendTLSPolicy"),
    },
    "grafana.integreatly.org": {"GrafanaDashboard", "GrafanaDatasource", "GrafanaFolder"},
    "keda.sh": {"ScaledObject", "TriggerAuthentication", "ClusterTriggerAuthentication"},
    # It only points to other manifests in the repository, which are checked themselves.
    "kustomize.toolkit.fluxcd.io": {"Kustomization"},
    "monitoring.coreos.com": {
        *("ServiceMonitor", "PodMonitor", "Probe", "ScrapeConfig"),
        *("PrometheusRule", "AlertmanagerConfig"),
    },
    "monitoring.googleapis.com": {"PodMonitoring", "ClusterPodMonitoring", "Rules"},
    "opentelemetry.io": {"Instrumentation"},
    "scheduling.run.ai": {"Queue"},
    "scheduling.volcano.sh": {"Queue"},
    "serving.kserve.io": {"ServingRuntime", "ClusterServingRuntime"},
    "tekton.dev": {"Task", "Pipeline", "StepAction"},
    "trainer.kubeflow.org": {"TrainingRuntime", "ClusterTrainingRuntime"},
    "velero.io": {"Backup", "Schedule", "BackupStorageLocation", "VolumeSnapshotLocation"},
}


def makes_no_pods(document: Document) -> bool:
    """Of Kubernetes' own kinds, those that make pods are all planned and never get here."""
    group = document.api_group
    return (
        api_schema.has_group(group)
        or document.kind in _KINDS.get(group, ())
        or any(group == each or group.endswith(f".{each}") for each in _GROUPS)
    )


def is_ignored(kind: str, api_group: str, ignored: Collection[str]) -> bool:
    """Whether `--ignore-kind` names it, as KIND or KIND.GROUP in any case."""
    names = kind.lower(), f"{kind}.{api_group}".lower()
    return any(each.lower() in names for each in ignored)
