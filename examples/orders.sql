-- Queries for orders.yaml. After each come the rows that it gives for orders.jsonl.

-- Each order with both kinds of children, and no join.
SELECT order_id, customer, status, ARRAY_LENGTH(items) AS items, ARRAY_LENGTH(payments) AS payments, due, paid
FROM `my-project.shop.orders_daily`
WHERE day = '2026-05-01';
-- [100,"c-7","paid",2,1,"45.5","45.5"]
-- [101,"c-9","open",0,0,null,null]
-- [102,"c-7","open",1,2,"120","100"]

-- The items of orders that had a refund.
SELECT order_id, item.sku
FROM `my-project.shop.orders_daily`, UNNEST(items) AS item
WHERE day = '2026-05-01' AND EXISTS (SELECT 1 FROM UNNEST(payments) AS p WHERE p.kind = 'refund');
-- [102,"desk"]

-- Events by kind. Those of kind order join no array, so _extras keeps their kind.
SELECT kind, COUNT(*) AS events
FROM `my-project.shop.orders_flat`
WHERE day = '2026-05-01'
GROUP BY kind;
-- ["item",3]
-- ["payment",2]
-- ["refund",1]
-- ["order",4]
