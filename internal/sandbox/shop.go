package sandbox

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The shop's topics.
const (
	CustomersTopic  = "shop.public.customers"
	OrdersTopic     = "shop.public.orders"
	OrderItemsTopic = "shop.public.order_items"
	ShopTopics      = "shop.public.*"
	ShopPartitions  = 3
)

// The shop stops growing here, so that it can trade for days.
const maxCustomers, maxOrders = 5_000, 50_000

// Positions of the columns that change.
const (
	customerCity, customerActive                       = 3, 4
	orderStatus, orderTotal, orderNote, orderShippedAt = 2, 3, 4, 6
	itemQuantity, itemPrice                            = 3, 4
)

var (
	cities = []string{"Lisbon", "Oslo", "Nairobi", "São Paulo", "Toronto", "Reykjavík", "Mumbai", "Sydney", "Zürich", "Osaka"}
	notes  = []string{"gift wrap", "leave at the door", "call first", "fragile", `ring "twice", please`}

	nextStatus = map[string]string{"new": "paid", "paid": "shipped", "shipped": "delivered"}

	products = []struct {
		name  string
		cents int64
	}{
		{"tent", 24900}, {"sleeping bag", 12950}, {"backpack", 8900}, {"boots", 15999}, {"stove", 4450}, {"headlamp", 2999},
		{"rain jacket", 11900}, {"map", 1250}, {"compass", 1899}, {"flask", 2200}, {"wool socks", 1495}, {"trail mix", 399},
	}
)

// Shop is a made-up PostgreSQL database behind a Debezium connector. Its methods change the
// database and return the records for those changes, in registry-framed Avro, for the caller
// to produce in order. The seed fixes everything but the clock. One goroutine at a time may use it.
type Shop struct {
	random *rand.Rand
	log    connector

	customerTable, orderTable, itemTable *relation

	customers   []row
	orders      []*order // Oldest first.
	lastOrderID int64
}

type order struct {
	row   row
	items []row
}

// NewShop returns an empty shop, and registers its schemas.
func NewShop(seed uint64, registry *Registry) *Shop {
	s := &Shop{
		random: rand.New(rand.NewPCG(seed, 0)),
		log:    connector{txID: 700, lsn: 1 << 25},
		customerTable: &relation{name: "customers", keyColumns: 1, columns: []column{
			{"id", pgInteger, false}, {"name", pgText, false}, {"email", pgText, false},
			{"city", pgText, false}, {"active", pgBoolean, false}, {"joined", pgDate, false},
		}},
		orderTable: &relation{name: "orders", keyColumns: 1, columns: []column{
			{"id", pgBigint, false}, {"customer_id", pgInteger, false}, {"status", pgText, false}, {"total", pgMoney, false},
			{"note", pgText, true}, {"created_at", pgTimestamp, false}, {"shipped_at", pgTimestamptz, true},
		}},
		itemTable: &relation{name: "order_items", keyColumns: 2, columns: []column{
			{"order_id", pgBigint, false}, {"line", pgInteger, false}, {"product", pgText, false},
			{"quantity", pgInteger, false}, {"price", pgMoney, false},
		}},
	}
	for _, r := range []*relation{s.customerTable, s.orderTable, s.itemTable} {
		r.register(registry)
	}
	return s
}

// CreateShopTopics creates the shop's topics, with Kafka's topic configs if configs is not nil.
func (p *Producer) CreateShopTopics(ctx context.Context, configs map[string]string) error {
	for _, topic := range []string{CustomersTopic, OrdersTopic, OrderItemsTopic} {
		if err := p.CreateTopic(ctx, topic, ShopPartitions, configs); err != nil {
			return err
		}
	}
	return nil
}

// Snapshot adds customers and orders that the connector finds when it starts.
func (s *Shop) Snapshot(customers, orders int) []*kgo.Record {
	s.log.begin()
	s.log.snapshot = true
	for range customers {
		s.addCustomer()
	}
	for range orders {
		s.placeOrder()
	}
	s.log.snapshot = false
	return s.log.take()
}

// Trade runs transactions that insert, update and delete. Each changes one row or more.
func (s *Shop) Trade(transactions int) []*kgo.Record {
	for range transactions {
		s.log.begin()
		switch dice := s.random.IntN(100); {
		case len(s.orders) > maxOrders:
			s.removeOrder(0)
		case dice < 25 || len(s.orders) == 0:
			s.placeOrder()
		case dice < 28 && len(s.customers) < maxCustomers:
			s.addCustomer()
		case dice < 33:
			s.updateCustomer()
		case dice < 38:
			s.removeOrder(s.pickOrder())
		case dice < 45:
			s.changeQuantity(s.orders[s.pickOrder()])
		default:
			s.advance(s.orders[s.pickOrder()])
		}
	}
	return s.log.take()
}

// UpdateOrders updates n orders, chosen evenly, and changes nothing else. The shop must have an order.
func (s *Shop) UpdateOrders(n int) []*kgo.Record {
	for range n {
		s.log.begin()
		s.advance(pick(s.random, s.orders))
	}
	return s.log.take()
}

// ReviseSchemas gives the values of later records new schema ids. The schemas stay as they are.
func (s *Shop) ReviseSchemas(registry *Registry) {
	for _, r := range []*relation{s.customerTable, s.orderTable, s.itemTable} {
		schema := registry.Schema(r.valueID)
		r.valueID = registry.Reserve()
		registry.Import(r.valueID, schema)
	}
}

// UnregisteredCustomer adds a customer, in a record whose schema the registry lacks until register is called.
func (s *Shop) UnregisteredCustomer(registry *Registry) (_ *kgo.Record, register func()) {
	known, unknown := s.customerTable.valueID, registry.Reserve()
	s.customerTable.valueID = unknown
	s.log.begin()
	s.addCustomer()
	s.customerTable.valueID = known
	return s.log.take()[0], func() { registry.Import(unknown, registry.Schema(known)) }
}

// Tables returns what the database holds now: customers, orders and order_items.
func (s *Shop) Tables() []Table {
	var orders, items []row
	for _, o := range s.orders {
		orders, items = append(orders, o.row), append(items, o.items...)
	}
	return []Table{s.customerTable.table(s.customers), s.orderTable.table(orders), s.itemTable.table(items)}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// pickOrder favors recent orders.
func (s *Shop) pickOrder() int {
	among := len(s.orders)
	if s.random.IntN(5) > 0 {
		among = min(among, 200)
	}
	return len(s.orders) - 1 - s.random.IntN(among)
}

func (s *Shop) addCustomer() {
	id := int64(len(s.customers) + 1)
	joined := s.log.at.Unix() / secondsPerDay
	if s.log.snapshot {
		joined -= s.random.Int64N(1000)
	}
	customer := row{
		number(id), text(fmt.Sprintf("Customer %d", id)), text(fmt.Sprintf("customer%d@example.com", id)),
		text(pick(s.random, cities)), number(1), number(joined),
	}
	s.customers = append(s.customers, customer)
	s.log.insert(s.customerTable, customer)
}

func (s *Shop) updateCustomer() {
	customer := pick(s.random, s.customers)
	if s.random.IntN(4) == 0 {
		customer[customerActive].number ^= 1
	} else {
		customer[customerCity] = text(pick(s.random, cities))
	}
	s.log.update(s.customerTable, customer)
}

func (s *Shop) placeOrder() {
	if len(s.customers) == 0 {
		s.addCustomer()
	}
	s.lastOrderID++
	id := number(s.lastOrderID)
	o := &order{row: row{id, pick(s.random, s.customers)[0], text("new"), number(0), null, micros(s.log.at), null}}
	for line := range 1 + s.random.Int64N(3) {
		product := pick(s.random, products)
		o.items = append(o.items, row{id, number(line + 1), text(product.name), number(1 + s.random.Int64N(3)), number(product.cents)})
	}
	o.addUp()
	s.orders = append(s.orders, o)
	s.log.insert(s.orderTable, o.row)
	for _, item := range o.items {
		s.log.insert(s.itemTable, item)
	}
}

func (o *order) addUp() {
	var cents int64
	for _, item := range o.items {
		cents += item[itemQuantity].number * item[itemPrice].number
	}
	o.row[orderTotal] = number(cents)
}

func (s *Shop) changeQuantity(o *order) {
	item := pick(s.random, o.items)
	item[itemQuantity] = number(item[itemQuantity].number%5 + 1)
	o.addUp()
	s.log.update(s.itemTable, item)
	s.log.update(s.orderTable, o.row)
}

// advance moves an order on. A delivered one gets another note, so that every update changes the row.
func (s *Shop) advance(o *order) {
	status, open := nextStatus[o.row[orderStatus].text]
	if open {
		o.row[orderStatus] = text(status)
	} else {
		o.row[orderNote] = text(fmt.Sprintf("%s (ticket %d)", pick(s.random, notes), s.log.txID))
	}
	if status == "shipped" {
		o.row[orderShippedAt] = micros(s.log.at)
	}
	s.log.update(s.orderTable, o.row)
}

func (s *Shop) removeOrder(index int) {
	o := s.orders[index]
	s.orders = slices.Delete(s.orders, index, index+1)
	for _, item := range o.items {
		s.log.delete(s.itemTable, item)
	}
	s.log.delete(s.orderTable, o.row)
}
