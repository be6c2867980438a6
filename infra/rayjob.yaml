# One evaluation on a KubeRay cluster that lasts as long as the job: kubectl apply -f infra/rayjob.yaml
# Replace each CHANGE-ME. The service account gives S3 access, so no key is stored here. See docs/operations.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rtw-evaluate
spec:
  entrypoint: rtw evaluate s3://CHANGE-ME/ssv2 --store s3://CHANGE-ME/store --config ssv2-frozen
  shutdownAfterJobFinishes: true
  backoffLimit: 2 # A new attempt continues from what the store holds.
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
    authOptions:
      mode: token
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0" # It plans and does no heavy work.
      template:
        spec:
          serviceAccountName: rtw
          restartPolicy: Never
          containers:
            - name: head
              image: CHANGE-ME/rtw-video:0.1.0 # Built from infra/Dockerfile.
              resources:
                requests: { cpu: "2", memory: 8Gi }
                limits: { cpu: "2", memory: 8Gi }
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: rtw
            restartPolicy: Never
            containers:
              - name: worker
                image: CHANGE-ME/rtw-video:0.1.0
                resources: # Decoding needs the cores, and training the disk.
                  requests: { cpu: "15", memory: 48Gi, ephemeral-storage: 40Gi, nvidia.com/gpu: "1" }
                  limits: { cpu: "15", memory: 48Gi, ephemeral-storage: 40Gi, nvidia.com/gpu: "1" }
