# For `ray job submit --runtime-env jobs/runtime-env.yaml`. Your shell's variables do not reach a job; these do.
# Everyone who can open Ray's dashboard can read them, so leave credentials to an instance role.
env_vars:
  AWS_DEFAULT_REGION: us-east-1
  # AWS_ENDPOINT_URL: https://minio.example.com  # for storage that is not AWS's
  # Keep freed memory for the next step. This matters only for training on CPUs.
  MALLOC_MMAP_THRESHOLD_: "33554432"
  MALLOC_TRIM_THRESHOLD_: "268435456"
  MALLOC_TOP_PAD_: "134217728"
excludes: [docs, tests]
