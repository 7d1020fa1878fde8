-- Queries for debezium.yaml. After each come the rows that it gives for debezium.jsonl.

-- Each order at the end of a day. Order 1 was held and shipped in one transaction, whose changes arrived in reverse.
SELECT o.order_id, o.status, o.total, o.due, o.hold, o.last_op = 'd' AS deleted
FROM `my-project.shop.order_changes_daily`, UNNEST(orders) AS o
WHERE day = '2026-05-01';
-- [1,"shipped","45.5","2026-05-04",null,false]
-- [2,"held","120","2026-05-04","payment check",false]
-- [3,"open","15","2026-05-04",null,true]

-- The source table as it is now: each order's last day, unless it was deleted.
WITH newest AS (
  SELECT o.order_id, o.status, o.last_op
  FROM `my-project.shop.order_changes_daily`, UNNEST(orders) AS o
  WHERE day >= '2026-01-01'
  QUALIFY ROW_NUMBER() OVER (PARTITION BY o.order_id ORDER BY day DESC) = 1
)
SELECT order_id, status FROM newest WHERE last_op != 'd';
-- [1,"delivered"]
-- [2,"held"]

-- The history of one order, under Debezium's own names.
SELECT source.lsn, op, after.status
FROM `my-project.shop.order_changes_flat`
WHERE day >= '2026-01-01' AND after.id = 1;
-- [980,"c","open"]
-- [996,"u","held"]
-- [1004,"u","shipped"]
-- [2210,"u","delivered"]
