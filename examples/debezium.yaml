# Changes to a PostgreSQL table of orders, as Debezium publishes them with schemas turned off,
# decimal.handling.mode=string and REPLICA IDENTITY FULL.
# A row is a customer's day. It holds each order that changed, with its newest values and the steps that led there.

project: my-project
state: ${NESTD_STATE:-/var/lib/nestd}

pipelines:
  order_changes:
    subscription: shop-public-orders
    table: shop.order_changes

    id: [source.lsn, after.id]  # the rows of a snapshot share one log position
    time: {from: source.ts_ms, unit: ms}
    order: source.lsn           # the changes of one transaction share a time
    ignore: [before, source, ts_ms]   # except the fields that columns read by their own paths

    key:
      customer: {type: STRING, from: after.customer, also: before.customer}   # a delete has only before

    arrays:
      orders:
        key:
          order_id: {type: INT64, from: after.id, also: before.id}
        latest:
          total: {type: NUMERIC, from: after.total}
          due: {type: DATE, from: after.due, unit: d}
          hold: {type: STRING, from: after.hold, clearable: true}   # an update to NULL lifts the hold
        arrays:
          changes:
            fields:
              lsn: {type: INT64, from: source.lsn}
              op: STRING        # c, u, d, or r in a snapshot
              status: {type: STRING, from: after.status}
        rollups:
          status: {last: changes.status}
          last_op: {last: changes.op}
