//! The kinds that no Bundle can deliver.

use crate::Invalid;

/// Groups, each with its well-known cluster-scoped kinds. The agent refuses those of other groups.
const CLUSTER_SCOPED: [(&str, &str); 15] = [
    ("", "ComponentStatus Namespace Node PersistentVolume"),
    (
        "admissionregistration.k8s.io",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration \
         ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "APIService"),
    ("cert-manager.io", "ClusterIssuer"),
    ("certificates.k8s.io", "CertificateSigningRequest ClusterTrustBundle"),
    ("flowcontrol.apiserver.k8s.io", "FlowSchema PriorityLevelConfiguration"),
    ("gateway.networking.k8s.io", "GatewayClass"),
    ("keyfleet.io", "ClusterSecretStore PlacementGrant WorkloadCluster"),
    ("networking.k8s.io", "IPAddress IngressClass ServiceCIDR"),
    ("node.k8s.io", "RuntimeClass"),
    ("rbac.authorization.k8s.io", "ClusterRole ClusterRoleBinding"),
    ("resource.k8s.io", "DeviceClass ResourceSlice"),
    ("scheduling.k8s.io", "PriorityClass"),
    ("storage.k8s.io", "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass"),
];

pub fn check_namespaced(api_version: &str, kind: &str) -> Result<(), Invalid> {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    if CLUSTER_SCOPED.iter().any(|(of, kinds)| *of == group && kinds.split(' ').any(|known| known == kind)) {
        return Err(Invalid::new(
            "kind",
            format!("{kind} is cluster-scoped, and only namespaced kinds are delivered"),
        ));
    }
    Ok(())
}
