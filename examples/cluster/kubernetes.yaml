# Runs a Twinrail program as an Indexed Job, with one rank in each pod. Set the image and the command, and then:
#
#   openssl rand -hex 32 | kubectl create secret generic solver-key --from-file=key=/dev/stdin
#   kubectl apply -f kubernetes.yaml
#
# Pods must be able to reach each other on every UDP port, and pod 0 on TCP port 7700.
apiVersion: v1
kind: Service
metadata:
  name: solver
spec:
  # A headless service gives pod 0 the name solver-0.solver.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: solver
---
apiVersion: batch/v1
kind: Job
metadata:
  name: solver
spec:
  # Kubernetes gives each pod its rank in JOB_COMPLETION_INDEX. Both counts must equal TWINRAIL_SIZE.
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # A rank joins its job only once, so a pod that fails is not replaced.
  backoffLimit: 0
  template:
    spec:
      subdomain: solver
      restartPolicy: Never
      containers:
        - name: rank
          image: registry.example/solver:1.0
          command: ["/usr/local/bin/solver"]
          env:
            - name: TWINRAIL_SIZE
              value: "4"
            - name: TWINRAIL_MEET
              value: solver-0.solver:7700
            - name: TWINRAIL_JOB_KEY_FILE
              value: /etc/twinrail/key
            # Long enough for every pod to be scheduled and to pull its image.
            - name: TWINRAIL_JOIN_TIMEOUT
              value: 10m
          volumeMounts:
            - name: key
              mountPath: /etc/twinrail
              readOnly: true
      volumes:
        - name: key
          secret:
            secretName: solver-key
