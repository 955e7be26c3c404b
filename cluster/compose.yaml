# docker compose -f cluster/compose.yaml run --build driver
# No port is published: the cluster is reachable from these containers only.
x-dospa: &dospa
  image: dospa:0.1.0
  volumes: ["work:/work"]

services:
  scheduler:
    <<: *dospa
    build: { context: .., dockerfile: cluster/Dockerfile }
    command: [dask, scheduler, --no-dashboard]
  worker:
    <<: *dospa
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, "0"]
    depends_on: [scheduler]
    deploy: { replicas: 2 }
  driver:
    <<: *dospa
    command: [dospa, run, --cluster, "tcp://scheduler:8786"]
    depends_on: [worker]

volumes:
  work:
