# A GKE cluster on a new custom-mode VPC. Its nodes go to the first ordinary subnet listed, unless
# the GCPManagedCluster has an annotation such as `netctl.io/primary-subnet: batch`.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: GCPManagedCluster
metadata: {name: shop, namespace: default}
spec:
  project: demo-project
  region: us-central1
  network:
    name: shop-vpc
    autoCreateSubnetworks: false
    subnets:
      - {name: nodes, cidrBlock: 10.10.0.0/22}
      - {name: batch, cidrBlock: 10.10.4.0/22}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: GCPManagedControlPlane
metadata: {name: shop, namespace: default}
spec: {project: demo-project, location: us-central1}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: GCPManagedMachinePool
metadata: {name: web, namespace: default}
spec: {machineType: e2-standard-4}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata: {name: shop, namespace: default}
spec:
  clusterNetwork:
    pods: {cidrBlocks: [10.64.0.0/16]}
  infrastructureRef:
    {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: GCPManagedCluster, name: shop}
  controlPlaneRef:
    {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: GCPManagedControlPlane, name: shop}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachinePool
metadata: {name: web, namespace: default}
spec:
  clusterName: shop
  replicas: 3
  template:
    spec:
      clusterName: shop
      bootstrap: {dataSecretName: ""}
      infrastructureRef:
        {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: GCPManagedMachinePool, name: web}
