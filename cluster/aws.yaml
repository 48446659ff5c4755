# `ray up cluster/aws.yaml`: a head on demand, and up to 8 spot GPU machines.
# Replace each YOUR_ value first. docs/cluster.md says what they are.
cluster_name: recsys
auth_mode: token
max_workers: 8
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
    - --env RECSYS_CLUSTER_MAX_CPUS=64
    - --env RAY_JOB_STOP_WAIT_TIME_S=60
  worker_run_options:
    - --gpus all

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
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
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
  - ray stop
  - cd /app && ray start --address=$RAY_HEAD_IP:6379
