# One training as a KubeRay job: `kubectl apply -f jobs/rayjob.yaml`. See docs/cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: swacal
spec:
  entrypoint: >-
    swacal train images data.path=s3://bucket-REPLACE/photos storage=s3://bucket-REPLACE/runs
    tracking.uri=http://mlflow.mlflow.svc.cluster.local:5000 cluster.device=gpu cluster.workers=2..4
  backoffLimit: 3  # after a lost head the job starts again, and resumes from S3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}  # KubeRay makes a token, and hands it to every pod
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          serviceAccountName: swacal
          containers:
            - name: head
              image: swacal-image-REPLACE
              resources:
                limits: {cpu: 4, memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: swacal
            containers:
              - name: worker
                image: swacal-image-REPLACE
                resources:
                  limits: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 1}
