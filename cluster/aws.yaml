# `ray up cluster/aws.yaml`: a head on demand, and up to 2 spot machines of 4 GPUs.
# Replace each YOUR_ value first. docs/cluster.md says what they are.
cluster_name: recsys
auth_mode: token
max_workers: 2
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: YOUR_REGISTRY/recsys:cuda
  container_name: recsys
  run_options:
    - --ulimit nofile=65536:65536
    - --env RECSYS_RUNS=s3://YOUR_BUCKET/runs
    - --env RECSYS_CLUSTER_MAX_GPUS=8
    - --env RECSYS_CLUSTER_MAX_CPUS=96
    - --env RAY_JOB_STOP_WAIT_TIME_S=60
  worker_run_options:
    - --gpus all
    - --entrypoint /app/cluster/node.sh
    - --stop-timeout 60  # Ray drains for 30 s, in which a checkpoint is saved.

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # It trains nothing.
    node_config:
      InstanceType: m6i.xlarge
      <<: &machine
        ImageId: YOUR_AMI
        IamInstanceProfile: {Name: YOUR_INSTANCE_PROFILE}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 200}
  gpu:  # NCCL uses TCP between machines, so each has several GPUs.
    min_workers: 0
    max_workers: 2
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g5.12xlarge
      InstanceMarketOptions: {MarketType: spot}
      <<: *machine

# The image has everything. Ray's defaults would install another Ray.
setup_commands: []
head_setup_commands: []

# A job's working folder is the one that Ray started in.
head_start_ray_commands:
  - ray stop
  - cd /app && ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - cd /app && cluster/node.sh ray start --block --address=$RAY_HEAD_IP:6379
