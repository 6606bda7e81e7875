# A swacal cluster on AWS, for `ray up cluster.yaml`, run from the root of this project.
# Replace every value that ends in REPLACE first; docs/cluster.md says what each must be.
cluster_name: swacal
max_workers: 12
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  use_internal_ips: true  # no public addresses: reach the head over a VPN or a bastion
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it runs the drivers and MLflow, and no workers
    node_config: &node
      InstanceType: m6i.2xlarge
      ImageId: ami-REPLACE
      KeyName: swacal-key-REPLACE
      SubnetIds: [subnet-REPLACE]
      # Without a group of your own, Ray creates one that opens SSH to the whole internet.
      SecurityGroupIds: [sg-REPLACE]
      IamInstanceProfile: {Name: swacal-head-REPLACE}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 48, GPU: 4}
    node_config: &spot
      <<: *node
      InstanceType: g5.12xlarge
      IamInstanceProfile: {Name: swacal-worker-REPLACE}
      InstanceMarketOptions: {MarketType: spot}
  decode:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 32}
    node_config:
      <<: *spot
      InstanceType: c6i.8xlarge

file_mounts:
  ~/swacal-ray: .
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]

setup_commands:
  - sudo apt-get update -q && sudo apt-get install -qy python3-venv python3-dev gcc  # the last two for torch.compile
  - python3 -m venv ~/venv
  - grep -q venv/bin ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH RAY_USAGE_STATS_ENABLED=0' >> ~/.bashrc

# The head notes the versions that it got, and a worker installs just those, however much later it starts.
cluster_synced_files: [~/swacal-pins]
worker_setup_commands:
  - ~/venv/bin/pip install --quiet --constraint ~/swacal-pins/pins.txt ~/swacal-ray

# MLflow's database lies on EFS and its artifacts in S3, so both outlive the cluster.
head_setup_commands:
  - ~/venv/bin/pip install --quiet ~/swacal-ray
  - mkdir -p ~/swacal-pins && ~/venv/bin/pip freeze --exclude swacal-ray > ~/swacal-pins/pins.txt
  - sudo apt-get install -qy nfs-common && sudo mkdir -p /mnt/mlflow
  - mountpoint -q /mnt/mlflow || sudo mount -t nfs4 -o nfsvers=4.1,hard efs-dns-name-REPLACE:/ /mnt/mlflow
  - sudo chown ubuntu /mnt/mlflow

# The job server and MLflow listen on the head's loopback alone. `ray attach -p` forwards them over SSH.
head_start_ray_commands:
  - >-
    curl -sf http://127.0.0.1:5000/health || (MLFLOW_DISABLE_TELEMETRY=true setsid nohup mlflow server
    --host 127.0.0.1 --port 5000 --workers 1 --backend-store-uri sqlite:////mnt/mlflow/mlflow.db
    --artifacts-destination s3://bucket-REPLACE/mlflow > ~/mlflow.log 2>&1 < /dev/null &)
  - ray stop
  - >-
    ulimit -n 65536; MLFLOW_TRACKING_URI=http://127.0.0.1:5000 ray start --head --port=6379
    --object-manager-port=8076 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
