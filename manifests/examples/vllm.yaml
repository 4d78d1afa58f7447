# Two copies of a model, each on two nodes of one rack. It needs the LeaderWorkerSet controller.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: vllm
  annotations:
    # This makes each group a gang, and gives it one rack. Use your nodes' own label.
    scheduling.berth.dev/required-topology: example.com/rack
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        schedulerName: berth
        containers:
        - name: vllm
          image: vllm/vllm-openai
          command: [sh, -c]
          args:
          - >-
            exec vllm serve Qwen/Qwen3-235B-A22B
            --tensor-parallel-size 8 --pipeline-parallel-size $LWS_GROUP_SIZE
            --nnodes $LWS_GROUP_SIZE --node-rank $LWS_WORKER_INDEX --master-addr $LWS_LEADER_ADDRESS
            $(test $LWS_WORKER_INDEX = 0 || echo --headless)
          resources:
            limits: {nvidia.com/gpu: 8}
          volumeMounts:
          - {name: shm, mountPath: /dev/shm}
        volumes:
        - name: shm
          emptyDir: {medium: Memory}
