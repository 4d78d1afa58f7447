"""Other projects' workloads: LeaderWorkerSet, JobSet, Ray and Kubeflow."""
