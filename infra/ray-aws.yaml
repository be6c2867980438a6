# A Ray cluster on AWS whose GPU workers scale from zero: ray up infra/ray-aws.yaml
# Replace each CHANGE-ME. See docs/operations.md.
cluster_name: rtw
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false
  # No public addresses: run `ray up` from inside the VPC or over its VPN.
  use_internal_ips: true

auth:
  ssh_user: ubuntu

docker:
  image: CHANGE-ME/rtw-video:0.1.0 # Built from infra/Dockerfile.
  container_name: rtw

# Every node gets the token that is in this file on your machine.
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token

available_node_types:
  head:
    resources: { CPU: 0 } # It plans and does no heavy work.
    node_config:
      InstanceType: m6i.xlarge
      <<: &node
        ImageId: ami-CHANGE-ME # A Deep Learning Base AMI: Docker and NVIDIA's driver.
        SubnetIds: [subnet-CHANGE-ME] # Private, with a route to S3 and to the model hub.
        # Your own group, which admits only its members and your SSH. Left out, Ray opens port 22 to the world.
        SecurityGroupIds: [sg-CHANGE-ME]
        # S3 access comes from this role, so no key is stored anywhere. The head's must also launch instances.
        IamInstanceProfile: { Name: CHANGE-ME }
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: { VolumeSize: 200, VolumeType: gp3, Encrypted: true }
  gpu:
    min_workers: 0
    max_workers: 8
    resources: { CPU: 16, GPU: 1 } # Decoding needs the cores.
    node_config:
      InstanceType: g6e.4xlarge
      <<: *node

head_node_type: head
setup_commands: []
head_setup_commands:
  - pip install --user boto3
worker_setup_commands: []

head_start_ray_commands:
  - RAY_AUTH_MODE=token RAY_enable_autoscaler_v2=1 ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379
