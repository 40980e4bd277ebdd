# Deployments for a team's own Prefect server. docs/scheduling.md has the steps.
# Set CLICKLR_LAB to the lab's absolute path before `prefect deploy --all`.
name: clicklr

# Nothing is copied or fetched: workers import the clicklr that is installed in their environment.
build: []
push: []
pull: []

definitions:
  work_pool: &work_pool
    name: clicklr
    job_variables:
      # A flow run imports Prefect before clicklr, so telemetry must be disabled in its environment.
      env:
        DO_NOT_TRACK: "1"
        PREFECT_SERVER_ANALYTICS_ENABLED: "false"
        PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
        PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"
  parameters: &parameters
    lab: "{{ $CLICKLR_LAB }}"

# There is no concurrency limit. The lab's locks serialize runs, and the operating system releases them
# after a crash, whereas a Prefect concurrency slot stays occupied and blocks every later run.
deployments:
  - name: scheduled
    entrypoint: clicklr.flows.tick.tick
    parameters: *parameters
    work_pool: *work_pool
    schedules:
      - slug: inbox
        cron: "*/15 * * * *"
        timezone: UTC

  - name: on-demand
    entrypoint: clicklr.flows.recalibrate.recalibrate
    parameters: *parameters
    work_pool: *work_pool

  - name: on-demand
    entrypoint: clicklr.flows.ingest.ingest
    parameters: *parameters
    work_pool: *work_pool
