name: orders
table: shop.orders
create: {partition-by: days(ordered_at)}   # if the table is missing
key: [order_id]
source: {type: files, path: changes, format: debezium-json}
checkpoint: {every: 5s}
