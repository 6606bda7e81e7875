# For `ray job submit --runtime-env jobs/runtime-env.yaml`. Your shell's variables do not reach a job; these do.
# Everyone who can open Ray's dashboard can read them, so leave credentials to an instance role.
env_vars:
  AWS_DEFAULT_REGION: us-east-1
  # AWS_ENDPOINT_URL: https://minio.example.com  # for storage that is not AWS's
excludes: [docs, tests]
