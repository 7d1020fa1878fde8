# A shop's sales, which arrive as one event for each line of an invoice.
# A row is a customer's day. It holds invoices, and each invoice holds its lines.

project: my-project
state: ${NESTD_STATE:-/var/lib/nestd}

pipelines:
  sales:
    subscription: invoice-lines
    table: shop.customer_days

    id: [invoice, line]
    time: sold_at
    timezone: Europe/London
    order: line                 # an invoice's lines all have one time

    key:
      customer: INT64           # NULL for guests, who share a row

    arrays:
      invoices:
        key: {invoice: STRING, country: STRING}   # stored once for each invoice
        arrays:
          lines:
            fields:
              line: INT64
              sku: STRING
              quantity: INT64   # negative for a return
              price: NUMERIC
              amount: {type: NUMERIC, expr: quantity * price}
        rollups:
          total: {sum: lines.amount}

    rollups:
      orders: {count: invoices}
      revenue: {sum: invoices.lines.amount}
      products: {distinct: invoices.lines.sku}

    # Only revenue is in the summary: an invoice or a product may be counted in two rows of one day.
    summary: {}
