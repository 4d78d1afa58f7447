"""The fields of the Kubernetes API that no wire struct has, by why that is safe.

Each line is a model of kubernetes-asyncio and some of its fields. Those below a field go with it.
"""

REFUSED = """
    V1DeviceAttribute: bools ints strings versions
"""

NO_BEARING = {
    "The API server turns them into fields that are read": """
        V1PodSpec: priorityClassName runtimeClassName
        V1PodAffinityTerm: matchLabelKeys mismatchLabelKeys
        V1ResourceRequirements: limits
    """,
    "Fields that are read say the same": """
        V1ObjectMeta: deletionGracePeriodSeconds
        V1PodStatus: resize
        V1ResourceRequirements: claims
        V1PodExtendedResourceClaimStatus: requestMappings
        V1NodeAllocatableResourceClaimStatus: resourceClaimName
        V1NodeStatus: capacity volumesAttached volumesInUse
        V1VolumeAttachmentSpec: attacher
        V1ResourceSliceSpec: partitionTypeAttribute perDeviceNodeSelection
    """,
    "They are copied into an allocation as it is written, for the driver": """
        V1DeviceClaim: config
        V1DeviceAllocationResult: config
        V1DeviceRequestAllocationResult: tolerations
        V1ResourceClaimStatus: devices
    """,
    "They are about a pod that is already on its node": """
        V1Toleration: tolerationSeconds
        V1Taint: timeAdded
        V1DeviceTaint: timeAdded
        V1EvictionResponder: priority
        V1PodSpec: readinessGates
        V1ContainerRestartRule: exitCodes
    """,
    "kube-scheduler leaves it to the kubelet to check them": """
        V1PodSpec: os securityContext
        V1NodeStatus: features nodeInfo runtimeHandlers
    """,
    "They say how to run a pod, and not where": """
        V1PodSpec: automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks hostAliases
        V1PodSpec: hostIPC hostPID hostname hostnameOverride imagePullSecrets serviceAccount
        V1PodSpec: serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain
        V1Container: args command env envFrom imagePullPolicy lifecycle livenessProbe readinessProbe
        V1Container: resizePolicy securityContext startupProbe stdin stdinOnce tty volumeDevices
        V1Container: terminationMessagePath terminationMessagePolicy workingDir
        V1EphemeralContainer: args command env envFrom imagePullPolicy lifecycle livenessProbe
        V1EphemeralContainer: readinessProbe resizePolicy securityContext startupProbe stdin tty
        V1EphemeralContainer: stdinOnce targetContainerName terminationMessagePath volumeDevices
        V1EphemeralContainer: terminationMessagePolicy workingDir
        V1ContainerPort: containerPort name
        V1VolumeMount: mountPath mountPropagation name readOnly recursiveReadOnly subPath
        V1VolumeMount: subPathExpr
    """,
    "kube-scheduler has no limit on these volumes, and sees no conflict between them": """
        V1Volume: azureFile cephfs configMap csi downwardAPI fc flexVolume flocker gitRepo glusterfs
        V1Volume: image nfs photonPersistentDisk projected quobyte scaleIO secret storageos
        V1Volume: vsphereVolume
        V1PersistentVolumeSpec: azureFile cephfs fc flexVolume flocker glusterfs hostPath iscsi nfs
        V1PersistentVolumeSpec: local photonPersistentDisk quobyte rbd scaleIO storageos
        V1VolumeAttachmentSource: inlineVolumeSpec
    """,
    "They say how to make, attach, mount or delete a volume": """
        V1AWSElasticBlockStoreVolumeSource: fsType partition
        V1AzureDiskVolumeSource: cachingMode diskName fsType
        V1CinderVolumeSource: fsType secretRef
        V1GCEPersistentDiskVolumeSource: fsType partition
        V1ISCSIVolumeSource: chapAuthDiscovery chapAuthSession fsType initiatorName iscsiInterface
        V1ISCSIVolumeSource: lun portals secretRef targetPortal
        V1PortworxVolumeSource: fsType
        V1RBDVolumeSource: fsType keyring secretRef user
        V1CSIPersistentVolumeSource: controllerExpandSecretRef controllerPublishSecretRef fsType
        V1CSIPersistentVolumeSource: nodeExpandSecretRef nodePublishSecretRef nodeStageSecretRef
        V1CSIPersistentVolumeSource: readOnly volumeAttributes
        V1PersistentVolumeClaimVolumeSource: readOnly
        V1PersistentVolumeSpec: mountOptions persistentVolumeReclaimPolicy
        V1PersistentVolumeClaimSpec: dataSource dataSourceRef
        V1VolumeResourceRequirements: limits
        V1StorageClass: allowVolumeExpansion mountOptions parameters reclaimPolicy
        V1CSINodeDriver: nodeID topologyKeys
        V1CSIDriverSpec: attachRequired fsGroupPolicy nodeAllocatableUpdatePeriodSeconds
        V1CSIDriverSpec: podInfoOnMount requiresRepublish seLinuxMount serviceAccountTokenInSecrets
        V1CSIDriverSpec: tokenRequests volumeLifecycleModes
    """,
    "They only report": """
        V1PodStatus: ephemeralContainerStatuses hostIP hostIPs message observedGeneration podIP
        V1PodStatus: podIPs volumeHealth
        V1ContainerStatus: allocatedResourcesStatus containerID image imageID lastState ready state
        V1ContainerStatus: restartCount started stopSignal user volumeMounts
        V1NodeStatus: addresses config daemonEndpoints phase
        V1NodeCondition: lastHeartbeatTime lastTransitionTime message reason
        V1PersistentVolumeStatus: lastPhaseTransitionTime message reason
        V1PersistentVolumeClaimStatus: accessModes allocatedResourceStatuses allocatedResources
        V1PersistentVolumeClaimStatus: capacity conditions currentVolumeAttributesClassName
        V1PersistentVolumeClaimStatus: healthStatus modifyVolumeStatus
        V1CSINode: status
        V1VolumeAttachment: status
        V1DeviceTaintRule: status
        V1AllocationResult: allocationTimestamp
    """,
    "They are other components' records": """
        V1ObjectMeta: generateName managedFields selfLink
        V1OwnerReference: blockOwnerDeletion
        V1ObjectReference: fieldPath resourceVersion
        V1NodeSpec: configSource externalID podCIDR podCIDRs providerID
        V1ResourceClaimTemplateSpec: metadata
    """,
}


def listed(*tables):
    lines = (line.split(":") for table in tables for line in table.strip().splitlines())
    return {f"{model.strip()}.{name}" for model, names in lines for name in names.split()}
