# Product analytics. A row is a visitor's day. It holds sessions, and each session holds its hits.

project: my-project
state: ${NESTD_STATE:-/var/lib/nestd}

pipelines:
  product:
    subscription: product-events
    table: product.visitor_days

    id: event_id
    time: at
    skip: 'event.name == "heartbeat" || event.agent.contains("bot")'
    ignore: [agent]

    key:
      visitor: {type: STRING, required: true}

    arrays:
      sessions:
        gap: 30m                # a longer pause starts a new session, and so does midnight
        arrays:
          hits:
            fields:
              event_id: STRING
              at: TIMESTAMP
              name: STRING
              url: STRING
              path: {type: STRING, expr: url.path(event.url)}
              campaign: {type: STRING, expr: 'url.query(event.url, "utm_campaign")'}
              value: NUMERIC
        rollups:
          landing: {first: hits.path}
          source: {first: hits.campaign}
          started: {min: hits.at}
          ended: {max: hits.at}
          spent: {sum: hits.value}

    rollups:
      visits: {count: sessions}
