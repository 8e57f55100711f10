-- A generated shop. tools/database.py runs this once, in one transaction, to make data.sqlite.
-- The rows are the same every time, except that dates count back from the day of seeding. Money is in cents.

CREATE TABLE products (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    category TEXT NOT NULL,
    price_cents INTEGER NOT NULL,
    cost_cents INTEGER NOT NULL,
    stock INTEGER NOT NULL,
    reorder_level INTEGER NOT NULL
);

CREATE TABLE customers (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    region TEXT NOT NULL
);

CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers,
    ordered_on TEXT NOT NULL
);

CREATE TABLE order_items (
    id INTEGER PRIMARY KEY,
    order_id INTEGER NOT NULL REFERENCES orders,
    product_id INTEGER NOT NULL REFERENCES products,
    quantity INTEGER NOT NULL,
    price_cents INTEGER NOT NULL,
    cost_cents INTEGER NOT NULL
);

-- A return is of a whole order item, and is refunded in full.
CREATE TABLE returns (
    item_id INTEGER PRIMARY KEY REFERENCES order_items,
    reason TEXT NOT NULL
);

CREATE TABLE reviews (
    item_id INTEGER PRIMARY KEY REFERENCES order_items,
    rating INTEGER NOT NULL CHECK (rating BETWEEN 1 AND 5)
);

CREATE INDEX orders_by_customer ON orders (customer_id);
CREATE INDEX items_by_order ON order_items (order_id);

-- What was sold and not returned. Every figure for revenue, margin or spend comes from here.
CREATE VIEW sales AS
SELECT o.id AS order_id, o.customer_id, o.ordered_on, p.name AS product, p.category, i.quantity,
       i.quantity * i.price_cents AS revenue_cents, i.quantity * i.cost_cents AS cost_cents
FROM order_items i
JOIN orders o ON o.id = i.order_id
JOIN products p ON p.id = i.product_id
WHERE i.id NOT IN (SELECT item_id FROM returns);

INSERT INTO products (name, category, price_cents, cost_cents, stock, reorder_level) VALUES
    ('Wireless Headphones', 'Electronics', 8900, 5400, 42, 15),
    ('Portable Speaker', 'Electronics', 5900, 3500, 6, 15),
    ('Mechanical Keyboard', 'Electronics', 10900, 6800, 28, 10),
    ('Power Bank', 'Electronics', 3499, 1900, 75, 20),
    ('Cast Iron Pan', 'Kitchen', 4500, 2100, 33, 10),
    ('Electric Kettle', 'Kitchen', 3900, 2000, 0, 12),
    ('Coffee Grinder', 'Kitchen', 6400, 3300, 19, 10),
    ('Bread Knife', 'Kitchen', 2450, 900, 54, 15),
    ('Rain Jacket', 'Clothing', 9900, 4200, 24, 12),
    ('Wool Socks', 'Clothing', 1499, 450, 140, 40),
    ('Running Shoes', 'Clothing', 8400, 3900, 9, 20),
    ('Cotton Shirt', 'Clothing', 2900, 1000, 61, 25),
    ('Dome Tent', 'Outdoors', 17900, 10400, 11, 5),
    ('Sleeping Bag', 'Outdoors', 7900, 4100, 8, 8),
    ('Water Bottle', 'Outdoors', 1899, 600, 96, 30),
    ('Head Torch', 'Outdoors', 2700, 1200, 37, 15),
    ('Desk Lamp', 'Office', 3600, 1600, 26, 10),
    ('Dotted Notebook', 'Office', 950, 280, 12, 50),
    ('Fountain Pen', 'Office', 3200, 1300, 45, 15),
    ('Monitor Stand', 'Office', 4900, 2300, 22, 10);

-- SQLite's random() takes no seed, so these are three Lehmer generators.
CREATE TEMP TABLE dice (n INTEGER PRIMARY KEY, a, b, c);
WITH RECURSIVE roll (n, a, b, c) AS (
    SELECT 1, 123456789, 362436069, 521288629
    UNION ALL
    SELECT n + 1, a * 48271 % 2147483647, b * 16807 % 2147483647, c * 69621 % 2147483647 FROM roll WHERE n < 6000
)
INSERT INTO dice SELECT * FROM roll;

INSERT INTO customers
SELECT n, printf('Customer %03d', n),
       CASE WHEN a % 100 < 35 THEN 'North' WHEN a % 100 < 62 THEN 'West' WHEN a % 100 < 84 THEN 'East' ELSE 'South' END
FROM dice WHERE n <= 120;

-- Two years of orders, closer together as the shop grows. The last is on the day of seeding.
INSERT INTO orders
SELECT n, 1 + b % 120, date('now', printf('-%d days', (1200 - n) * (3600 - n) * 730 / (1200 * 3600)))
FROM dice WHERE n <= 1200;

-- One to three different products an order. One item in five had 10% off.
WITH lines (line) AS (VALUES (0), (1), (2))
INSERT INTO order_items (order_id, product_id, quantity, price_cents, cost_cents)
SELECT o.id, p.id, 1 + item.a % 5 / 2,
       CASE WHEN item.b % 5 = 0 THEN p.price_cents * 9 / 10 ELSE p.price_cents END, p.cost_cents
FROM orders o
JOIN dice basket ON basket.n = o.id
JOIN lines ON line <= basket.c % 3
JOIN dice item ON item.n = 1200 + 3 * o.id + line
JOIN products p ON p.id = 1 + (basket.a / 100 + 7 * line) % 20
ORDER BY o.id, line;

INSERT INTO returns
SELECT i.id, CASE
    WHEN p.category = 'Clothing' AND d.b % 10 < 7 THEN 'Wrong size'
    WHEN d.c % 10 < 4 THEN 'Changed mind'
    WHEN d.c % 10 < 7 THEN 'Arrived damaged'
    WHEN d.c % 10 < 9 THEN 'Not as described'
    ELSE 'Arrived late'
END
FROM order_items i
JOIN products p ON p.id = i.product_id
JOIN dice d ON d.n = 3000 + i.id
WHERE d.a / 100 % 100 < CASE p.category WHEN 'Clothing' THEN 16 ELSE 5 END;

-- Each product has its own quality, and a returned item is rated low.
INSERT INTO reviews
SELECT i.id, CASE
    WHEN i.id IN (SELECT item_id FROM returns) THEN 1 + d.b % 2
    ELSE min(5, (20 + i.product_id * 7 % 20 + d.b % 25) / 10)
END
FROM order_items i
JOIN dice d ON d.n = 3000 + i.id
WHERE d.c / 100 % 100 < 30;

DROP TABLE dice;
