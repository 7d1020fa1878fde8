# Replace the pipeline's columns with your own; `nestd init` writes them from sample events.
project: ${NESTD_PROJECT:-my-project}
state: ${NESTD_STATE:-gs://my-bucket/nestd}

pipelines:
  events:
    subscription: ${NESTD_SUBSCRIPTION:-nestd}
    table: ${NESTD_DATASET:-nestd}.events
    id: event_id
    time: occurred_at
    key:
      user_id: STRING
    arrays:
      events:
        fields:
          event_id: STRING
          occurred_at: TIMESTAMP
          name: STRING
