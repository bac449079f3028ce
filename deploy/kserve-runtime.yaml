# Lets a KServe InferenceService say `runtime: rondel`. Its storageUri must hold a repository:
# NAME/VERSION/model.onnx, NAME/model.onnx or NAME.onnx. Put your own build of deploy/Dockerfile in
# `image`. For more than one replica, put the store's URL in the secret that is named below.
apiVersion: serving.kserve.io/v1alpha1
kind: ClusterServingRuntime
metadata:
  name: rondel
spec:
  annotations:
    prometheus.kserve.io/path: /metrics
    prometheus.kserve.io/port: "8080"
  supportedModelFormats:
    - name: onnx
      version: "1"
      autoSelect: false
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      image: rondel:latest
      args: [/mnt/models, --http-port=8080, --grpc-port=9000]
      env:
        - name: RONDEL_STATE_STORE
          valueFrom:
            secretKeyRef: {name: rondel-state-store, key: url, optional: true}
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
      resources:
        requests: {cpu: "1", memory: 512Mi}
        limits: {cpu: "1", memory: 2Gi}
      securityContext:
        allowPrivilegeEscalation: false
        runAsNonRoot: true
        capabilities:
          drop: [ALL]
